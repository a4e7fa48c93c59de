package launch_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/modex"
)

// A caller is a rank with only a modex, which listens to its relay.
type caller struct {
	modex.Modex
	modex.Relay
	news chan modex.News
}

func newCaller() (*caller, error) {
	m, err := modex.Detect(forever)
	if err != nil {
		return nil, err
	}
	c := &caller{m, m.(modex.Relay), make(chan modex.News, 1<<16)}
	c.Listen(func(n modex.News) { c.news <- n })
	return c, errors.Join(m.Put(forever, "pid", fmt.Append(nil, os.Getpid())), m.Fence(forever))
}

func (c *caller) pidOf(rank int) int {
	record, _ := c.Get(forever, rank, "pid")
	pid, err := strconv.Atoi(string(record))
	if err != nil {
		panic(err)
	}
	return pid
}

// callUntilNews calls a rank until something is heard of it.
func (c *caller) callUntilNews(rank int, text string) modex.News {
	for c.Call(rank, text) {
		select {
		case n := <-c.news:
			if n.Rank == rank {
				return n
			}
		case <-time.After(10 * time.Millisecond):
		}
	}
	panic("the relay was lost")
}

var awkwardText = strings.Repeat("\x00\xff\n ,%=", modex.MaxValue/7)

// calls has rank 0 call a rank that is stopped, one that answers and closes, and one that dies if the job has it.
func calls([]string) error {
	c, err := newCaller()
	if err != nil {
		return err
	}
	switch c.Self().Rank {
	case 0:
		err = c.callEach()
	case 1:
		heard := 0
		for n := (modex.News{}); n.Text != "last"; {
			if n = <-c.news; n.Event == modex.Called {
				heard++
			}
		}
		fmt.Println("the stopped rank heard", heard)
	case 2:
		for n := (modex.News{}); n.Text != "close"; {
			if n = <-c.news; n.Text == awkwardText {
				c.Call(n.Rank, n.Text)
			}
		}
	case 3:
		_ = unix.Kill(os.Getpid(), unix.SIGKILL) // cannot fail
	}
	err = errors.Join(err, c.Close())
	if c.Call(0, "") {
		return errors.New("a call after Close returned true")
	}
	return err
}

func (c *caller) callEach() error {
	stopped := c.pidOf(1)
	if err := harness.Stop(stopped); err != nil {
		return err
	}
	for range 100_000 {
		c.Call(1, awkwardText)
	}
	c.Call(1, "last")
	fmt.Println("echoed", c.callUntilNews(2, awkwardText) == modex.News{Rank: 2, Event: modex.Called, Text: awkwardText})
	n := modex.News{}
	for n.Event == modex.Called {
		n = c.callUntilNews(2, "close")
	}
	fmt.Println("closed", n.Event == modex.Closed)
	if c.Size() > 3 {
		for range 2 { // the first may be an announcement, and the second is an answer
			fmt.Println("failed", c.callUntilNews(3, "").Event == modex.Failed)
		}
	}
	defer c.callUntilNews(1, "last") // the calls of a rank that has left are dropped
	return unix.Kill(stopped, unix.SIGCONT)
}

func TestRelay(t *testing.T) {
	three := []string{"closed true", "echoed true", "the stopped rank heard 2"}
	four := slices.Insert(slices.Clone(three), 2, "failed true", "failed true")
	for name, c := range map[string]struct{ command, want []string }{
		"run":     {harness.Job(3, harness.Program("calls")), three},
		"ft":      {harness.Job(4, harness.Program("calls"), "--ft"), four},
		"spawned": {harness.Job(1, harness.Program("script", "spawn=4,@calls"), "--ft"), four},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, harness.Start(t, c.command).Wait().OK(t).Lines()) })
	}
	t.Run("parent", func(t *testing.T) {
		p, resume := startPaused(t, harness.Program("script", "ft", "spawn=4,@calls", "pause"))
		p.Await("heard", 1)
		resume()
		assert.Equal(t, slices.Insert(slices.Clone(four), 4, "paused"), p.Wait().OK(t).Lines())
	})
	t.Run("rendezvous", func(t *testing.T) {
		address := testenv.ReserveAddress(t)
		var job []*harness.Process
		for rank := range 4 {
			job = append(job, harness.Start(t, harness.Program("calls"), harness.Env("VOLLEY_RENDEZVOUS="+address,
				"VOLLEY_SECRET=correct horse battery staple", "VOLLEY_SIZE=4", fmt.Sprint("VOLLEY_RANK=", rank))))
		}
		var all harness.Result
		for _, p := range job[:3] {
			all.Stdout += p.Wait().OK(t).Stdout
		}
		assert.Equal(t, four, all.Lines())
	})
}

// confirms accuses rank 1 while the launcher is stopped, and has many goroutines wait for the launcher.
func confirms([]string) error {
	c, err := newCaller()
	if err != nil {
		return err
	}
	arbiter := c.Modex.(modex.Arbiter)
	if c.Self().Rank == 1 {
		c.Modex.(modex.Leaver).Leaving() // so that the daemon waits a moment before it kills
		c.callUntilNews(0, "ready")
		for n := range c.news {
			if n.Text == "accused" {
				fmt.Println("the accused was answered:", arbiter.Confirm(forever))
			}
		}
	}
	<-c.news
	c.Call(1, "go on")
	var launcher int
	if _, err := fmt.Scan(&launcher); err != nil {
		return err
	}
	if err := harness.Stop(launcher); err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(forever, 50*time.Millisecond)
	defer cancel()
	fmt.Println("unanswered:", arbiter.Confirm(brief))
	err = c.Modex.(modex.Enforcer).ReportFailure(forever, modex.Name{Job: c.Self().Job, Rank: 1}, "it is late")
	err = errors.Join(err, unix.Kill(launcher, unix.SIGCONT))
	err = errors.Join(err, errors.Join(testenv.Together(50, func(int) error { return arbiter.Confirm(forever) })...))
	c.Call(1, "accused")
	for n := (modex.News{}); n.Event != modex.Failed; { // without a further call
		n = <-c.news
	}
	return errors.Join(err, c.Close())
}

func TestOnlyTheLauncherConfirmsAndNeverToTheEvicted(t *testing.T) {
	t.Parallel()
	p, resume := startPaused(t, harness.Job(2, harness.Program("confirms"), "--ft"))
	resume(strconv.Itoa(p.PID()))
	assert.Equal(t, "unanswered: context deadline exceeded\n", p.Wait().OK(t).Stdout)
}
