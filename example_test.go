package kitbag_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/kitbag/kitbag"
)

// weatherOptions defines one real server in code, under a home of its own. A
// harness passes os.Environ(), and leaves discovery on to get the user's servers.
func weatherOptions() (options kitbag.Options, cleanUp func()) {
	type place struct {
		City string `json:"city"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "weather"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "get_forecast", Description: "Tell tomorrow's weather in a city."},
		func(_ context.Context, _ *mcp.CallToolRequest, in place) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Rain in " + in.City}}}, nil, nil
		})
	endpoint := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	home, err := os.MkdirTemp("", "kitbag-example")
	if err != nil {
		log.Fatal(err)
	}
	options = kitbag.Options{
		Env:         []string{"HOME=" + home, "KITBAG_CREDENTIALS=file"},
		NoDiscovery: true,
		Servers:     map[string]kitbag.Definition{"weather": {URL: endpoint.URL}},
	}
	return options, func() {
		endpoint.Close()
		os.RemoveAll(home)
	}
}

func Example() {
	options, cleanUp := weatherOptions()
	defer cleanUp()
	ctx := context.Background()

	runtime, err := kitbag.Open(ctx, options)
	if err != nil {
		log.Fatal(err)
	}
	defer runtime.Close()

	session := runtime.Session(kitbag.SessionOptions{})
	result, err := session.Call(ctx, "weather", "get_forecast", map[string]string{"city": "Oslo"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Text())
	// Output: Rain in Oslo
}

func ExampleSession_Search() {
	options, cleanUp := weatherOptions()
	defer cleanUp()
	ctx := context.Background()
	runtime, err := kitbag.Open(ctx, options)
	if err != nil {
		log.Fatal(err)
	}
	defer runtime.Close()

	hits, err := runtime.Session(kitbag.SessionOptions{}).Search(ctx, "forecasts for cities", 5)
	if err != nil {
		log.Fatal(err)
	}
	for _, hit := range hits {
		fmt.Println(hit.Server, hit.Signature)
	}
	// Output: weather get_forecast(city: string)
}

func ExampleError() {
	options, cleanUp := weatherOptions()
	defer cleanUp()
	ctx := context.Background()
	runtime, err := kitbag.Open(ctx, options)
	if err != nil {
		log.Fatal(err)
	}
	defer runtime.Close()

	_, err = runtime.Session(kitbag.SessionOptions{}).Call(ctx, "weather", "get_forcast", nil)
	if failure, ok := errors.AsType[*kitbag.Error](err); ok {
		fmt.Println(failure.Code, failure.Code.Retryable(), failure.Hint)
	}
	// Output: not_found false did you mean get_forecast?
}
