package cli

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFollowingALogAcrossRotationGivesEachLineOnce(t *testing.T) {
	reader := logReader{path: filepath.Join(t.TempDir(), "server.log")}
	write := func(text string) {
		file, err := os.OpenFile(reader.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		if _, err := file.WriteString(text); err != nil {
			t.Fatal(err)
		}
	}
	rotate := func() {
		if err := os.Rename(reader.path, reader.path+".1"); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(want string) {
		t.Helper()
		entries, err := reader.next()
		got := ""
		for _, entry := range entries {
			got += entry.Text
		}
		if err != nil || got != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
	expect("")
	write("t stderr a\n")
	rotate()
	write("t stderr b\nt stderr c")
	expect("ab")
	write("\n")
	expect("c")
	write("t stderr d\n")
	rotate()
	expect("d")
	write("t stderr e\n")
	expect("e")
	expect("")
}
