// Echoserver is a stdio MCP server that does as little as a server can, so that
// a benchmark shows the cost of what stands in front of it.
//
// Its tool echo returns its text. With repeat, the text is returned that many
// times, from a buffer that is built once.
package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
)

type request struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		Arguments struct {
			Text   json.RawMessage `json:"text"`
			Repeat int             `json:"repeat"`
		} `json:"arguments"`
	} `json:"params"`
}

const (
	hello  = `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"echo","version":"1"}}`
	schema = `{"type":"object","properties":{"text":{"type":"string","description":"What to send back."},` +
		`"repeat":{"type":"integer","minimum":1,"description":"How many times to send it."}},"required":["text"]}`
)

func toolList(count int) []byte {
	const tool = `{"name":"echo%s","description":"Sends its text back unchanged, once or as many times as asked.","inputSchema":` + schema + `}`
	list := fmt.Appendf(nil, `"result":{"tools":[`+tool, "")
	for i := 1; i < count; i++ {
		list = fmt.Appendf(list, ","+tool, fmt.Sprint("_", i))
	}
	return append(list, "]}"...)
}

// repeater keeps its last result.
type repeater struct {
	unit, text []byte
	count      int
}

func (r *repeater) repeat(unit []byte, count int) []byte {
	if count <= 1 {
		return unit
	}
	if count != r.count || !bytes.Equal(unit, r.unit) {
		r.unit, r.count, r.text = unit, count, bytes.Repeat(unit, count)
	}
	return r.text
}

func main() {
	tools := flag.Int("tools", 1, "how many tools to list")
	flag.Parse()
	var out []byte
	var texts repeater
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var r request
		if err := json.Unmarshal(lines.Bytes(), &r); err != nil {
			log.Fatal(err)
		}
		if r.ID == nil {
			continue
		}
		out = append(append(append(out[:0], `{"jsonrpc":"2.0","id":`...), r.ID...), ',')
		switch arguments := r.Params.Arguments; r.Method {
		case "initialize":
			out = append(out, hello...)
		case "tools/list":
			out = append(out, toolList(*tools)...)
		case "tools/call":
			if !bytes.HasPrefix(arguments.Text, []byte(`"`)) {
				out = append(out, `"error":{"code":-32602,"message":"text must be a string"}`...)
				break
			}
			out = append(out, `"result":{"content":[{"type":"text","text":"`...)
			out = append(out, texts.repeat(arguments.Text[1:len(arguments.Text)-1], arguments.Repeat)...)
			out = append(out, `"}]}`...)
		default:
			out = append(out, `"error":{"code":-32601,"message":"Method not found"}`...)
		}
		out = append(out, "}\n"...)
		if _, err := os.Stdout.Write(out); err != nil {
			log.Fatal(err)
		}
	}
}
