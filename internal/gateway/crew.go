package gateway

import (
	"sync"
	"sync/atomic"
)

const maxResting = 32

// crew runs each job on a goroutine of its own, and keeps some for later jobs:
// a new one spends a tenth of a call on growing its stack.
type crew struct {
	jobs    chan func()
	ended   <-chan struct{} // lets the resting goroutines go
	resting atomic.Int32
	busy    sync.WaitGroup
}

func newCrew(ended <-chan struct{}) *crew { return &crew{jobs: make(chan func()), ended: ended} }

// run never waits for another job.
func (c *crew) run(job func()) {
	c.busy.Add(1)
	select {
	case c.jobs <- job:
	default:
		go c.work(job)
	}
}

// wait returns when every job is done.
func (c *crew) wait() { c.busy.Wait() }

func (c *crew) work(job func()) {
	for ; job != nil; job = c.rest() {
		job()
		c.busy.Done()
	}
}

// rest returns the next job, or nil when the goroutine is not needed.
func (c *crew) rest() func() {
	defer c.resting.Add(-1)
	if c.resting.Add(1) > maxResting {
		return nil
	}
	select {
	case job := <-c.jobs:
		return job
	case <-c.ended:
		return nil
	}
}
