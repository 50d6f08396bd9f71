// Kitbag gives a coding agent all of a person's MCP servers through one
// endpoint, and starts each only when it is used.
package main

import (
	"os"

	"github.com/kitbag/kitbag/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
