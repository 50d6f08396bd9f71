// Command conformance-client is the client that the MCP conformance suite drives. It plays the host
// and the user, the same way in every scenario, and leaves all protocol and OAuth work to the engine.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/engine"
	"github.com/kitbag/kitbag/internal/inventory"
	"github.com/kitbag/kitbag/internal/oauth/oauthtest"
	"github.com/kitbag/kitbag/internal/store"
	"github.com/kitbag/kitbag/internal/wire"
)

// scenario is what the suite tells a client besides the server's URL.
type scenario struct {
	ClientID     string     `json:"client_id"`
	ClientSecret string     `json:"client_secret"`
	ToolCalls    []wire.Raw `json:"toolCalls"`
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: conformance-client URL")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, serverURL string) error {
	var given scenario
	if text := os.Getenv("MCP_CONFORMANCE_CONTEXT"); text != "" {
		if err := json.Unmarshal([]byte(text), &given); err != nil {
			return fmt.Errorf("MCP_CONFORMANCE_CONTEXT: %w", err)
		}
	}
	auth := config.Auth{
		ClientID: given.ClientID, ClientSecret: given.ClientSecret,
		ClientMetadataURL: "https://conformance-test.local/client-metadata.json",
	}
	if os.Getenv("MCP_CONFORMANCE_SCENARIO") == "auth/client-credentials-basic" {
		auth.Grant = "client_credentials"
	}

	home, err := os.MkdirTemp("", "conformance-client")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	runtime, err := engine.Open(engine.Options{
		Version:  "0.0.0",
		Prompter: oauthtest.Browse,
		Sources: inventory.Options{
			Dir: home, Dirs: store.Dirs{Home: home, Config: home, State: home, Cache: home},
			Env: config.Env{"KITBAG_CREDENTIALS": "file"}, NoDiscovery: true,
			Extra: map[string]config.Definition{"suite": {Transport: config.HTTP, URL: serverURL, Auth: auth}},
		},
	})
	if err != nil {
		return err
	}
	defer runtime.Close()
	session := runtime.NewSession(engine.SessionOptions{
		Client: wire.Client{Version: os.Getenv("MCP_CONFORMANCE_PROTOCOL_VERSION"), Capabilities: wire.Raw(`{"elicitation":{}}`)},
		Peer:   user{},
	})
	defer session.Close()
	return useEverything(ctx, session, given.ToolCalls)
}

// useEverything makes the given calls, or else calls each tool, and then reads each resource and prompt.
func useEverything(ctx context.Context, session *engine.Session, calls []wire.Raw) error {
	server, err := session.Server("suite")
	if err != nil {
		return err
	}
	offered, err := session.Catalog(ctx, server, engine.Connected)
	if err != nil {
		return err
	}
	var failures []error
	do := func(method string, params wire.Object) {
		_, err := session.Do(ctx, server, &engine.Request{Method: method, Params: params})
		failures = append(failures, err)
	}
	for _, call := range calls {
		do("tools/call", wire.Fields(call))
	}
	if len(calls) == 0 {
		for _, tool := range offered.Tools {
			do("tools/call", wire.Object{}.With("name", wire.String(tool.Name)).With("arguments", fill(tool.InputSchema)))
		}
	}
	for _, resource := range offered.Resources {
		do("resources/read", wire.Object{}.With("uri", wire.Fields(resource).Get("uri")))
	}
	for _, prompt := range offered.Prompts {
		do("prompts/get", wire.Object{}.With("name", wire.Fields(prompt).Get("name")))
	}
	return errors.Join(failures...)
}

// user agrees to every form, as it is filled in at first.
type user struct{}

func (user) Notify(string, wire.Raw) {}

func (user) Ask(_ context.Context, _ string, params wire.Raw) (wire.Raw, error) {
	return wire.Object{}.With("action", wire.String("accept")).With("content", fill(wire.Fields(params).Get("requestedSchema"))).Raw(), nil
}

// fill gives each property of a schema its default, or else some value of its type.
func fill(schema wire.Raw) wire.Raw {
	samples := map[string]string{"string": `"text"`, "number": "2", "integer": "2", "boolean": "true"}
	var values wire.Object
	for _, property := range wire.Fields(schema).Object("properties") {
		described := wire.Fields(property.Value)
		if described.Has("default") {
			values = values.With(property.Name, described.Get("default"))
		} else if sample, ok := samples[described.Text("type")]; ok {
			values = values.With(property.Name, wire.Raw(sample))
		}
	}
	return values.Raw()
}
