// Package ranks holds programs for harness.Main that try a launcher, on one host or on several.
package ranks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/modex"
)

// forever is the context of ranks, which the harness's watchdog ends from outside.
var forever = context.Background()

// With returns this package's programs and a suite's own.
func With(own harness.Programs) harness.Programs {
	all := harness.Programs{
		"act": Act, "chatter": Chatter, "detect": Detect, "fail": Fail, "hang": Hang, "orphan": Orphan,
		"ring": Ring, "script": Script, "signals": ReportSignals, "stay": Stay, "survive": Survive,
	}
	maps.Copy(all, own)
	return all
}

// InJob runs work between Init and Close. A rank whose work fails does not close.
func InJob(work func(*volley.Process) error, options ...volley.Option) error {
	p, err := volley.Init(forever, options...)
	if err != nil {
		return err
	}
	if err := work(p); err != nil {
		return err
	}
	return p.Close()
}

// Ring passes a message to the next rank.
func Ring([]string) error {
	p, err := volley.Init(forever)
	if err != nil {
		return err
	}
	world := p.World()
	next, previous := (world.Rank()+1)%world.Size(), (world.Rank()+world.Size()-1)%world.Size()
	_, err = world.Sendrecv(forever, next, 0, []byte{1}, previous, 0, make([]byte, 1))
	return errors.Join(err, p.Close())
}

// Failures gives, for each argument of Fail, the job's status and a pattern for what rank 1 did.
var Failures = map[string]struct {
	Status int
	What   string
}{
	"3":          {3, "exited with status 3"},
	"1":          {1, "exited with status 1"},
	"0":          {1, "exited without calling Close"},
	"panic":      {2, "exited with status 2"},
	"kill":       {137, `was killed by signal 9 \(killed\)`},
	"abort":      {1, "aborted the job with status 1"},
	"skip-init":  {1, "left without calling Init, where other ranks wait for it"},
	"skip-fence": {1, "left while other ranks wait for it in Init"},
}

// Fail has rank 1 fail in the way that args names. The others are waiting for it, and exit with
// status 1 as soon as they see it go.
func Fail(args []string) error {
	how := args[0]
	if os.Getenv("PMI_RANK") == "1" {
		switch how {
		case "skip-init":
			return nil
		case "skip-fence":
			m, err := modex.Detect(forever)
			if err != nil {
				return err
			}
			return m.Close()
		}
	}
	p, err := volley.Init(forever)
	if err != nil {
		return err
	}
	world := p.World()
	if world.Rank() != 1 {
		if err := world.Send(forever, 1, 0, nil); err != nil {
			return err
		}
		_, err := world.Recv(forever, 1, 0, nil)
		return err
	}
	for range world.Size() - 1 {
		if _, err := world.Recv(forever, volley.AnySource, 0, nil); err != nil {
			return err
		}
	}
	switch how {
	case "panic":
		panic("on purpose")
	case "kill":
		return unix.Kill(os.Getpid(), unix.SIGKILL)
	case "abort":
		p.Abort(256, "on purpose")
	}
	status, err := strconv.Atoi(how)
	if err == nil {
		os.Exit(status)
	}
	return err
}

// Stay never ends: rank 0 waits in the library, and the others outside it.
func Stay([]string) error {
	p, err := volley.Init(forever)
	if err != nil {
		return err
	}
	fmt.Println("pid", os.Getpid())
	if p.World().Rank() == 0 {
		_, _ = p.World().Recv(forever, volley.AnySource, 0, nil)
	}
	time.Sleep(time.Hour)
	return nil
}

// chatterText is many short lines, a long one, and an unfinished one.
func chatterText(rank string) string {
	var text strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&text, "%s line %d\n", rank, i)
	}
	return text.String() + strings.Repeat(rank, 200<<10) + "\ntail"
}

// Chatter writes in blocks that end in mid-line, as C's stdio does.
func Chatter([]string) error {
	for text := chatterText(os.Getenv("PMI_RANK")); text != ""; {
		n, err := os.Stdout.WriteString(text[:min(len(text), 4096)])
		if err != nil {
			return err
		}
		text = text[n:]
	}
	return nil
}

// CheckChatter checks that output has all that size ranks of Chatter wrote, in whole lines. A job
// has at most ten.
func CheckChatter(output string, size int) error {
	byRank := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(output, "tail", "")) {
		byRank[line[:1]] = append(byRank[line[:1]], line)
	}
	if tails := strings.Count(output, "tail"); tails != size || len(byRank) != size {
		return fmt.Errorf("the output has %d tails, and lines of %d ranks", tails, len(byRank))
	}
	for rank, lines := range byRank {
		if strings.Join(lines, "")+"tail" != chatterText(rank) {
			return fmt.Errorf("the output of rank %s is damaged", rank)
		}
	}
	return nil
}

// ReportSignals prints each signal. Asked to end, a rank cleans up first, and the rank named in
// args refuses.
func ReportSignals(args []string) error {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1)
	fmt.Println("pid", os.Getpid())
	var cleaned <-chan time.Time
	for {
		select {
		case sig := <-signals:
			fmt.Println("got", sig)
			if sig != unix.SIGUSR1 && !slices.Contains(args, os.Getenv("PMI_RANK")) {
				cleaned = time.After(100 * time.Millisecond)
			}
		case <-cleaned:
			fmt.Println("cleaned up")
			return nil
		}
	}
}

// Detect prints what Detect makes of its surroundings.
func Detect([]string) error {
	m, err := modex.Detect(forever)
	if err != nil {
		fmt.Println("refused:", err)
		return nil
	}
	fmt.Println("joined a job of", m.Size())
	return errors.Join(m.Fence(forever), m.Close())
}
