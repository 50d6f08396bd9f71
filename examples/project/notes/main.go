// Notes is a small MCP server that searches and reads Markdown notes.
//
//	notes [FOLDER]
//
// Without a folder it serves a built-in sample notebook.
package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

//go:embed notebook
var sample embed.FS

func main() {
	log.SetFlags(0)
	files, err := openFolder(os.Args[1:])
	if err != nil {
		log.Fatal(err)
	}
	if err := newServer(files).Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}

func openFolder(args []string) (fs.FS, error) {
	if len(args) == 0 {
		return fs.Sub(sample, "notebook")
	}
	root, err := os.OpenRoot(args[0])
	if err != nil {
		return nil, err
	}
	return root.FS(), nil
}

func newServer(files fs.FS) *mcp.Server {
	notes := notebook{files}
	readOnly := &mcp.ToolAnnotations{ReadOnlyHint: true}
	server := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1.0.0"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "search", Description: "Find the lines of notes that contain every word of a query.", Annotations: readOnly}, notes.search)
	mcp.AddTool(server, &mcp.Tool{Name: "read", Description: "Read one whole note.", Annotations: readOnly}, notes.read)
	return server
}

type notebook struct{ files fs.FS }

type searchInput struct {
	Query string `json:"query" jsonschema:"words to look for, in any case"`
}

func (n notebook) search(_ context.Context, _ *mcp.CallToolRequest, in searchInput) (*mcp.CallToolResult, any, error) {
	words := strings.Fields(strings.ToLower(in.Query))
	if len(words) == 0 {
		return nil, nil, errors.New("the query is empty; give at least one word")
	}
	names, err := fs.Glob(n.files, "*.md")
	if err != nil {
		return nil, nil, err
	}
	var hits []string
	for _, name := range names {
		note, err := fs.ReadFile(n.files, name)
		if err != nil {
			return nil, nil, err
		}
		for line := range strings.Lines(string(note)) {
			if containsAll(strings.ToLower(line), words) {
				hits = append(hits, strings.TrimSuffix(name, ".md")+": "+strings.TrimSpace(line))
			}
		}
	}
	if len(hits) == 0 {
		return text(fmt.Sprintf("No note mentions %q.", in.Query)), nil, nil
	}
	return text(strings.Join(hits, "\n")), nil, nil
}

type readInput struct {
	Name string `json:"name" jsonschema:"the note's name, as search gives it"`
}

func (n notebook) read(_ context.Context, _ *mcp.CallToolRequest, in readInput) (*mcp.CallToolResult, any, error) {
	note, err := fs.ReadFile(n.files, in.Name+".md")
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read note %q (search gives the names): %w", in.Name, err)
	}
	return text(string(note)), nil, nil
}

func containsAll(line string, words []string) bool {
	for _, word := range words {
		if !strings.Contains(line, word) {
			return false
		}
	}
	return true
}

func text(s string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: s}}}
}
