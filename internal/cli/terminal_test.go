//go:build unix

package cli

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"

	"github.com/creack/pty"
)

func init() {
	scriptPrograms["terminal"] = terminalProgram
}

// terminalProgram is `terminal [-columns N] [-on PROMPT=ANSWER]… PROGRAM ARGS…`.
// It runs the program on a pseudo-terminal, types each answer once its prompt
// has appeared (^C is Ctrl-C), and prints all that the terminal received.
func terminalProgram() {
	flags := flag.NewFlagSet("terminal", flag.ExitOnError)
	width := flags.Uint("columns", 80, "the terminal's width")
	var dialogue []string
	flags.Func("on", "PROMPT=ANSWER", func(step string) error {
		dialogue = append(dialogue, step)
		return nil
	})
	_ = flags.Parse(os.Args[1:])
	cmd := exec.Command(flags.Arg(0), flags.Args()[1:]...)
	tty, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: uint16(*width)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(strings.ReplaceAll(converse(tty, dialogue), "\r\n", "\n"))
	_ = cmd.Wait()
	os.Exit(cmd.ProcessState.ExitCode())
}

func converse(tty io.ReadWriter, dialogue []string) string {
	var shown bytes.Buffer
	chunk := make([]byte, 4096)
	for answered := 0; ; {
		n, err := tty.Read(chunk)
		shown.Write(chunk[:n])
		if err != nil {
			return shown.String()
		}
		if len(dialogue) == 0 {
			continue
		}
		prompt, answer, _ := strings.Cut(dialogue[0], "=")
		if bytes.Contains(shown.Bytes()[answered:], []byte(prompt)) {
			_, _ = io.WriteString(tty, strings.Replace(answer+"\n", "^C\n", "\x03", 1))
			answered, dialogue = shown.Len(), dialogue[1:]
		}
	}
}
