package process_test

import (
	"context"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

const patient = "VOLLEY_FAILURE_TIMEOUT=1h"

// hasty returns a short timeout, except where that also limits a library's own first contact.
func hasty(p path) string {
	if p.transport != "shm" && p.transport != "tcp" {
		return patient
	}
	return "VOLLEY_FAILURE_TIMEOUT=20ms"
}

// longTransfer lasts long enough for a signal to land in it.
func longTransfer() int {
	if race.Enabled || testing.Short() || !testenv.Long() {
		return 16 << 20
	}
	return 64 << 20
}

// startThree returns three ranks, of which the first has met the others.
func startThree(t *testing.T, p path) (survivor, victim, bystander *rank) {
	ranks := p.start(t, 3, patient)
	for _, other := range ranks[1:] {
		other.post("swap", 0, 8)
		ranks[0].do("swap", other.number, 8)
		other.succeeds()
	}
	return ranks[0], ranks[1], ranks[2]
}

// checkSurvivors checks that the victim is known to be dead, and that the others can still talk. The launcher says nothing, so
// one that never met it cannot tell whether it has closed.
func checkSurvivors(p path, survivor, victim, bystander *rank) {
	survivor.t.Helper()
	for r, cause := range map[*rank]error{survivor: volley.ErrProcFailed, bystander: volley.ErrUnreachable} {
		r.cannot(cause, "recv", victim.number, 8)
		r.cannot(cause, "send", victim.number, 8)
	}
	talk(survivor, bystander, p.transport)
}

// interrupt starts a long transfer, and has the receiver signal a rank once the first bytes are in.
func interrupt(sender, receiver, target *rank, signal syscall.Signal) {
	sender.t.Helper()
	receiver.do("irecv", sender.number, longTransfer())
	receiver.post("signal-on-arrival", target.PID(), int(signal))
	sender.post("isend", receiver.number, longTransfer())
	for _, r := range []*rank{sender, receiver} {
		if r != target {
			r.succeeds()
		}
	}
}

// endsEitherWay checks a transfer that may have outrun a kill. A receive that succeeds has checked
// its bytes.
func endsEitherWay(r *rank) {
	r.t.Helper()
	r.post("wait")
	if text, ok := r.reply(); !ok {
		require.Contains(r.t, text, "peer failed")
	} else {
		r.t.Log("the transfer finished first")
	}
}

func TestKillInMidTransfer(t *testing.T) {
	onPaths(t, func(t *testing.T, p path) {
		for _, role := range []string{"sender", "receiver"} {
			t.Run(role, func(t *testing.T) {
				survivor, victim, bystander := startThree(t, p)
				if role == "sender" {
					interrupt(victim, survivor, victim, syscall.SIGKILL)
				} else {
					interrupt(survivor, victim, victim, syscall.SIGKILL)
				}
				victim.awaitDeath()
				endsEitherWay(survivor)
				checkSurvivors(p, survivor, victim, bystander)
			})
		}
	})
}

func TestKillInAStreamOfShortMessages(t *testing.T) {
	onPaths(t, func(t *testing.T, p path) {
		for _, commands := range [][3]string{{"stream", "recv", "drain"}, {"drain", "send", "stream"}} {
			t.Run(commands[0], func(t *testing.T) {
				survivor, victim, bystander := startThree(t, p)
				victim.post(commands[0], survivor.number, 10_000)
				survivor.post(commands[1], victim.number, 10_000, 100)
				survivor.post(commands[2], victim.number, 10_000)
				survivor.succeeds()
				victim.kill()
				survivor.fails(volley.ErrProcFailed)
				checkSurvivors(p, survivor, victim, bystander)
			})
		}
	})
}

func TestStopInMidTransfer(t *testing.T) {
	onPaths(t, func(t *testing.T, p path) {
		for _, fate := range []string{"resumes", "dies"} {
			t.Run(fate, func(t *testing.T) {
				survivor, victim, bystander := startThree(t, p)
				interrupt(victim, survivor, victim, syscall.SIGSTOP)
				victim.awaitStop()
				bystander.post("pong", survivor.number, 0, 10)
				survivor.do("ping", bystander.number, 0, 10)
				bystander.succeeds()
				if fate == "dies" {
					victim.kill()
					endsEitherWay(survivor)
					checkSurvivors(p, survivor, victim, bystander)
					return
				}
				victim.resume()
				victim.succeeds()
				all([]*rank{survivor, victim}, "wait")
			})
		}
	})
}

func TestStoppedPeerHoldsUpOnlyWhatNeedsIt(t *testing.T) {
	onPaths(t, func(t *testing.T, p path) {
		a, stopped, bystander := startThree(t, p)
		stopped.stop()
		taken := a.count("fill", stopped.number, 10_000)
		require.Positive(t, taken)
		talk(a, bystander, p.transport)
		a.do("isend", stopped.number, 1<<20)
		a.cannot(volley.ErrPending, "wait-briefly")
		bystander.do("isend", stopped.number, 8) // first contact
		bystander.cannot(volley.ErrPending, "wait-briefly")

		stopped.resume()
		stopped.do("recv", a.number, 10_000, taken)
		stopped.do("recv", a.number, 1<<20)
		stopped.do("recv", bystander.number, 8)
		all([]*rank{a, bystander}, "wait")
	})
}

func TestWithdrawalFromAStoppedPeer(t *testing.T) {
	onPaths(t, func(t *testing.T, p path) {
		a, stopped, _ := startThree(t, p)
		withdraw := func() {
			stopped.stop()
			a.do("send-until-deadline", stopped.number, 1<<20)
			a.post("wait")
		}
		withdraw()
		stopped.resume()
		a.fails(context.DeadlineExceeded)
		talk(a, stopped, p.transport) // nothing was delivered

		withdraw()
		stopped.kill()
		text, _ := a.reply()
		require.Regexp(t, "peer failed|deadline exceeded", text)
	})
}

func TestSendsOutliveTheirProcess(t *testing.T) {
	onPaths(t, func(t *testing.T, p path) {
		ranks := p.start(t, 2, patient)
		ranks[1].do("isend", 0, 1000, 100) // never read
		ranks[0].do("send", 1, 100, 100)
		require.Empty(t, ranks[0].exit())
		ranks[1].do("recv", 0, 100, 100)
		ranks[1].cannot(volley.ErrPeerClosed, "recv", 0, 100)
	})
}

func TestCloseWithAStoppedPeer(t *testing.T) {
	// TrySend has reported more as sent than the transport holds.
	const size = 16 << 20
	onPaths(t, func(t *testing.T, p path) {
		for _, fate := range []string{"resumes", "dies", "stays stopped"} {
			t.Run(fate, func(t *testing.T) {
				// The timeout is far shorter than the wait, and is not for ranks of the same job.
				l, env := newLauncher(t, 2), harness.Env(append([]string{"VOLLEY_EAGER_BUDGET=64MiB"}, p.env...)...)
				a, stopped := l.add(env, harness.Env(hasty(p))), l.add(env, harness.Env(patient))
				l.init()
				stopped.do("send", 0, 8)
				a.do("recv", 1, 8)
				a.do("send", 1, 8)
				stopped.do("recv", 0, 8)
				stopped.stop()
				taken := a.count("fill", 1, size)
				require.Positive(t, taken)
				if fate == "stays stopped" {
					a.post("shutdown", 100)
				} else {
					a.post("close")
					time.Sleep(300 * time.Millisecond) // so that Close has usually waited past the timeout; either order must work
				}
				switch fate {
				case "resumes":
					stopped.resume()
					a.succeeds()
					require.Empty(t, a.exit())
					stopped.do("recv", 0, size, taken)
					stopped.cannot(volley.ErrPeerClosed, "recv", 0, size)
				case "dies":
					stopped.kill()
					a.succeeds()
				default:
					host, _ := os.Hostname()
					require.Contains(t, a.fails(context.DeadlineExceeded), "messages to rank 1 on "+host+" are lost")
					stopped.resume()
					stopped.cannot(volley.ErrProcFailed, "drain", 0, size)
				}
			})
		}
	})
}

func TestCloseWhileAGoroutineWaits(t *testing.T) {
	onPaths(t, func(t *testing.T, p path) {
		a, b, silent := startThree(t, p)
		a.do("idle", silent.number, 1)
		b.post("stream", a.number, 8)
		a.do("recv", b.number, 8, 100)
		a.do("close")
		a.cannot(volley.ErrClosed, "wait")
		b.fails(volley.ErrPeerClosed)
	})
}

// A library may need the sender's help with a message of this size, after a receive has taken it.
func TestSenderThatStopsAfterAShortMessageHoldsUpNoOther(t *testing.T) {
	onPaths(t, func(t *testing.T, p path) {
		a, sender, bystander := startThree(t, p)
		talk(sender, a, p.transport)
		a.stop()
		sender.do("isend", a.number, 8<<10)
		sender.stop()
		a.resume()
		talk(a, bystander, p.transport)
		sender.resume()
		a.do("recv", sender.number, 8<<10)
		sender.do("wait")
	})
}
