package tree

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/volley/volley/internal/launch/agent"
	"github.com/volley/volley/internal/launch/control"
)

// stragglerDelay is how long the other tasks of a step have to report, once one has ended. The host that is still missing
// then is the one to name.
const stragglerDelay = time.Second

// runStep starts every router with one srun, and attaches them when all have said where they listen.
func (r *Root) runStep(ctx context.Context) {
	missing, names := map[string]*member{}, []string{}
	for _, m := range r.members {
		missing[m.Login], names = m, append(names, m.Login)
	}
	fail := func(why string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if i := slices.IndexFunc(r.members, func(m *member) bool { return m.Contact == nil }); i >= 0 {
			r.emit(r.members[i], Lost{errors.New(why)})
		}
	}
	taskEnded := sync.OnceFunc(func() {
		time.AfterFunc(stragglerDelay, func() { fail("its task of the Slurm step ended") })
	})
	step := agent.Step(names, r.volley, taskEnded, taskFlag, r.Ticket.String())
	r.mu.Lock()
	r.step = step
	r.mu.Unlock()
	err := step.Run(ctx, func(from *bufio.Reader, _ io.WriteCloser) error {
		for {
			line, err := from.ReadSlice('\n')
			greeted, mismatch := control.ParseGreeting(line)
			at, isContact := parseContact(line)
			switch m := missing[at.SlurmNode]; {
			case mismatch != nil:
				return mismatch
			case isContact && m != nil:
				delete(missing, at.SlurmNode)
				r.meet(m, at, len(missing) == 0)
			case !greeted:
				_, _ = step.Output.Write(line)
			}
			if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
				return err
			}
		}
	})
	fail(err.Error())
}

func (r *Root) meet(m *member, at contact, isLast bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m.Contact = &at
	r.emit(m, Joined{})
	if isLast {
		r.attachTop()
	}
}
