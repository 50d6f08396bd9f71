//go:build !linux

package proc

import "os"

// enlarge does nothing: only Linux lets a pipe be resized.
func enlarge(*os.File) {}

// onlyZombies is false: outside Linux containers, init reaps orphans at once.
func onlyZombies(int) bool { return false }
