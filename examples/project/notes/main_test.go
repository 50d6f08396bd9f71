package main

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestTools(t *testing.T) {
	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	server := newServer(fstest.MapFS{
		"fruit.md": {Data: []byte("Red apples\nGreen apples\n")},
		"paint.md": {Data: []byte("Mix red and white")},
	})
	if _, err := server.Connect(t.Context(), serverEnd, nil); err != nil {
		t.Fatal(err)
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), clientEnd, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()

	for _, test := range []struct {
		tool, key, value, want string
		fails                  bool
	}{
		{"search", "query", "RED", "fruit: Red apples\npaint: Mix red and white", false},
		{"search", "query", "apples green", "fruit: Green apples", false},
		{"search", "query", "pears", `No note mentions "pears".`, false},
		{"search", "query", " ", "the query is empty", true},
		{"read", "name", "paint", "Mix red and white", false},
		{"read", "name", "pears", `cannot read note "pears"`, true},
	} {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: test.tool, Arguments: map[string]string{test.key: test.value}})
		if err != nil {
			t.Fatal(err)
		}
		got := result.Content[0].(*mcp.TextContent).Text
		if !strings.HasPrefix(got, test.want) || result.IsError != test.fails {
			t.Errorf("%s %q = %q (isError %v), want %q", test.tool, test.value, got, result.IsError, test.want)
		}
	}
}
