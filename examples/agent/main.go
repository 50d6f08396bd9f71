// Agent is the smallest agent loop on the kitbag library: it offers a model the
// tools that suit a task, runs the calls that the model asks for, and hands back
// their results until the model answers.
//
//	go run ./examples/agent -C examples/project -trust "search the notes for oauth"
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/kitbag/kitbag"
)

const (
	toolsPerTask = 5
	maxTurns     = 10
)

func main() {
	log.SetFlags(0)
	dir := flag.String("C", ".", "the project's directory")
	trust := flag.Bool("trust", false, "approve the project's servers for this run")
	flag.Parse()
	if err := run(kitbag.Options{Dir: *dir, Env: os.Environ(), TrustAll: *trust}, strings.Join(flag.Args(), " ")); err != nil {
		log.Fatal(err)
	}
}

func run(options kitbag.Options, task string) error {
	if strings.TrimSpace(task) == "" {
		return errors.New("usage: agent [-C DIR] [-trust] TASK")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	runtime, err := kitbag.Open(ctx, options)
	if err != nil {
		return err
	}
	defer runtime.Close()
	session := runtime.Session(kitbag.SessionOptions{ReadOnly: true})

	tools, err := toolsFor(ctx, session, task)
	if err != nil {
		return err
	}
	conversation := []string{task}
	for range maxTurns {
		turn := model(conversation, tools)
		if turn.tool == nil {
			fmt.Println(turn.answer)
			return nil
		}
		log.Printf("calling %s %s", turn.tool.AgentName, turn.arguments)
		// The model is told of a failure, with its fix, and decides what to do.
		if result, err := session.Call(ctx, turn.tool.Server, turn.tool.Name, turn.arguments); err != nil {
			conversation = append(conversation, err.Error())
		} else {
			conversation = append(conversation, result.Text())
		}
	}
	return fmt.Errorf("no answer after %d turns", maxTurns)
}

// toolsFor picks the few tools that are worth the model's context.
func toolsFor(ctx context.Context, session *kitbag.Session, task string) ([]kitbag.Tool, error) {
	all, err := session.Tools(ctx)
	if err != nil {
		log.Print(err) // The other servers' tools are still there.
	}
	hits, err := session.Search(ctx, task, 0)
	var tools []kitbag.Tool
	for _, hit := range hits {
		i := slices.IndexFunc(all, func(tool kitbag.Tool) bool { return tool.Server == hit.Server && tool.Name == hit.Tool })
		if i >= 0 && len(tools) < toolsPerTask {
			tools = append(tools, all[i])
		}
	}
	return tools, err
}

// A turn is a model's answer, or the call that it wants made.
type turn struct {
	answer    string
	tool      *kitbag.Tool
	arguments json.RawMessage
}

// model stands in for a model's API, so that the example needs no key. It gives
// the task's last word to the best tool, and answers with the result. A real one
// is sent the conversation and each tool's AgentName, Description and InputSchema.
func model(conversation []string, tools []kitbag.Tool) turn {
	if len(tools) == 0 {
		return turn{answer: "No approved tool suits that."}
	}
	if len(conversation) > 1 {
		return turn{answer: conversation[len(conversation)-1]}
	}
	var schema struct{ Required []string }
	_ = json.Unmarshal(tools[0].InputSchema, &schema)
	words, values := strings.Fields(conversation[0]), map[string]string{}
	for _, name := range schema.Required {
		values[name] = words[len(words)-1]
	}
	arguments, _ := json.Marshal(values)
	return turn{tool: &tools[0], arguments: arguments}
}
