package agent

import (
	"bufio"
	"context"
	"io"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/volley/volley/internal/core"
)

const (
	sshFailed  = 255 // the status of ssh's own failures
	loginPause = 250 * time.Millisecond

	// By default sshd starts to drop connections when ten have not authenticated, and all hosts may be behind one jump host.
	loginsAtOnce = 8
	// turnLength is how long a login counts as one of those, so that hosts that do not answer hold up the rest only so long.
	turnLength = 2 * time.Second
)

var turns = make(chan struct{}, loginsAtOnce)

// The status of ssh is the same for all its failures, so its words must tell them apart.
var (
	outage = []string{
		"No route to host", "Network is unreachable", "Host is down", "Connection timed out", "Operation timed out",
		"Temporary failure in name resolution",
	}
	dropped = []string{"_exchange_identification", "Connection closed by", "Connection reset by"}
	// After any of these from a jump host, ssh also says that it was dropped. A refused login must not be repeated.
	refused = []string{"Permission denied", "Host key verification failed", "Too many authentication", "Connection refused", "open failed"}
)

// logIn repeats a login that may succeed later, until one has begun after the process's Patience.
func (p *Process) logIn(ctx context.Context, talk Talk) error {
	for deadline := (time.Time{}); ; {
		select {
		case turns <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(p.Patience)
		}
		isLast, greeted := time.Now().After(deadline), false
		endTurn := sync.OnceFunc(func() { <-turns })
		slow := time.AfterFunc(turnLength, endTurn)
		err := p.runOnce(ctx, func(from *bufio.Reader, to io.WriteCloser) error {
			greeted = true
			endTurn()
			return talk(from, to)
		})
		slow.Stop()
		endTurn()
		if isLast || greeted || !p.maySucceedLater() || !core.Pause(ctx, loginPause/2+rand.N(loginPause)) {
			return err
		}
		p.Cmd = &exec.Cmd{Path: p.Cmd.Path, Args: p.Cmd.Args, SysProcAttr: p.Cmd.SysProcAttr}
		p.Output.reset()
	}
}

func (p *Process) maySucceedLater() bool {
	output := p.Output.Indented("")
	said := func(phrases []string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(output, phrase) })
	}
	return p.Cmd.ProcessState.ExitCode() == sshFailed && (said(outage) && !p.OnlyIfBusy || said(dropped) && !said(refused))
}
