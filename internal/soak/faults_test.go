//go:build linux

package soak

import (
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	callsPerFault = 150
	longestStall  = 400 * time.Millisecond
)

// faults harms the servers' side. The hosts cut their own connections.
type faults struct {
	fleet  *fleet
	random *rand.Rand
	due    []fault // every kind comes once before any comes again
	stalls sync.WaitGroup
	made   map[string]int
}

type fault struct {
	name  string
	apply func(*faults)
}

var faultKinds = []fault{
	{"kill stdio", func(f *faults) {
		if process := f.stdioServer(); process != nil {
			_ = process.Kill()
			_ = process.Release()
		}
	}},
	{"stall stdio", func(f *faults) { f.stall(f.stdioServer()) }},
	{"kill http", func(f *faults) {
		r := pick(f.random, f.fleet.remotes)
		r.kill()
		r.start()
	}},
	{"stall http", func(f *faults) {
		process, _ := os.FindProcess(pick(f.random, f.fleet.remotes).cmd.Process.Pid)
		f.stall(process)
	}},
	{"cut http", func(f *faults) { pick(f.random, f.fleet.remotes).wires.cut() }},
	{"reconfigure", func(f *faults) {
		for _, s := range f.fleet.servers {
			s.removed = false
		}
		switch s := pick(f.random, f.fleet.servers); f.random.IntN(4) {
		case 0:
			s.removed = true
		case 1:
			s.shared = !s.shared
		default:
			s.revision++
		}
		f.fleet.save()
	}},
}

func newFaults(fleet *fleet, random *rand.Rand) *faults {
	return &faults{fleet: fleet, random: random, made: map[string]int{}}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func (f *faults) next() {
	if len(f.due) == 0 {
		f.due = slices.Clone(faultKinds)
		f.random.Shuffle(len(f.due), func(i, j int) { f.due[i], f.due[j] = f.due[j], f.due[i] })
	}
	f.due[0].apply(f)
	f.made[f.due[0].name]++
	f.due = f.due[1:]
}

func (f *faults) stdioServer() *os.Process {
	pids := children()
	first := int(f.random.Float64() * float64(len(pids)))
	return stdioServer(slices.Concat(pids[first:], pids[:first]))
}

func (f *faults) stall(process *os.Process) {
	length := time.Duration(f.random.Int64N(int64(longestStall)))
	if process == nil {
		return
	}
	_ = process.Signal(syscall.SIGSTOP)
	f.stalls.Go(func() {
		time.Sleep(length)
		_ = process.Signal(syscall.SIGCONT)
		_ = process.Release()
	})
}

func (f *faults) finish() { f.stalls.Wait() }
