package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"

	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/service"
)

// The limits are package service's.
const (
	minLogSize, maxLogSize = 4 << 10, 1 << 30
	longestPerLog          = 4 // a message takes at most a quarter of the log
	maxSubscriptions       = 1024
)

// topics measures a topic of package service: its throughput, or the latency of a lone message.
type topics struct {
	sizes                  sizeRange
	policy                 service.Policy
	logSize, subscriptions int
	inPlace, check         bool
	ends

	latency bool
	tail    tail
	rounds  rounds
}

func (t *topics) declare(flags *flag.FlagSet) {
	t.policy, t.logSize, t.subscriptions = service.Reliable, 4<<20, 1
	t.sizes.declare(flags, sizeRange{numberSize, 64 << 10})
	define(flags, "policy", &t.policy, parsePolicy, "subscribe as `reliable|lossy|latest` (default reliable)")
	define(flags, "log", &t.logSize, param.Size(minLogSize, maxLogSize), "give the topic a log of `SIZE` (default 4M)")
	define(flags, "subscriptions", &t.subscriptions, param.Int(1, maxSubscriptions),
		"have `N` subscriptions in each subscribing rank, each with a goroutine (default 1)")
	flags.BoolVar(&t.inPlace, "in-place", false, "make each message in the log with PublishFunc, and do not copy it there")
	flags.BoolVar(&t.check, "c", false, "check every byte of each message, and not only its number; this is timed too")
	t.ends.declare(flags, endsUsage{server: "publish", client: "subscribe", warmup: "publish untimed", left: "messages"})

	flags.BoolVar(&t.latency, "latency", false, "time a ping-pong over two topics, and not the throughput; it takes -i, -x and -z")
	t.rounds.declare(flags, pingPong.small, pingPong.large)
	t.tail.declare(flags)
}

func parsePolicy(text string) (service.Policy, error) {
	for _, policy := range []service.Policy{service.Reliable, service.Lossy, service.Latest} {
		if strings.EqualFold(text, policy.String()) {
			return policy, nil
		}
	}
	return 0, errors.New("want reliable, lossy or latest")
}

func (t *topics) validate(ranks int) error {
	if err := t.validateFlags(ranks); err != nil || t.listen != "" {
		return err
	}
	if t.sizes.least < numberSize {
		return fmt.Errorf("numbers each message in its first %d bytes: start -m from %[1]d", numberSize)
	}
	if t.dial == "" { // otherwise the server will say how large its log is
		if err := t.fitLog(t.logSize); err != nil {
			return err
		}
	}
	if t.latency {
		return t.pingPong().validate(ranks)
	}
	if err := limitBuffers(t.sizes.largest()*t.subscriptions, "lower -m or --subscriptions"); err != nil {
		return err
	}
	return t.needRanks(ranks)
}

// validateFlags refuses a flag that would have no effect.
func (t *topics) validateFlags(ranks int) error {
	forThroughput, forLatency := t.given("subscriptions", "duration", "warmup", "timeout"), t.given("i", "x", "z")
	switch {
	case t.latency && t.address() != "":
		return errors.New("--latency needs both ends in one job: leave out --listen and --dial, and use `volley run --host`")
	case t.latency && forThroughput != "":
		return fmt.Errorf("--latency times -i round trips to one subscriber: leave out -%s", forThroughput)
	case !t.latency && forLatency != "":
		return fmt.Errorf("takes -%s only with --latency; the throughput is measured for --duration", forLatency)
	case t.dial != "" && t.given("log") != "":
		return errors.New("--dial only subscribes: give -log to the command that has --listen")
	}
	return t.ends.validate(ranks, "m", "policy", "subscriptions", "in-place", "c")
}

func (t *topics) fitLog(logSize int) error {
	if largest := t.sizes.largest(); largest > logSize/longestPerLog {
		return fmt.Errorf("cannot publish %s, which is over a quarter of the log's %s: lower -m, or raise the publisher's --log",
			report.SizeText(largest), report.SizeText(logSize))
	}
	return nil
}

func (t *topics) run(ctx context.Context, j *job) error {
	if t.latency {
		return t.runPingPong(ctx, j)
	}
	return t.runEnd(ctx, j, &throughput{topics: t})
}

func (t *topics) messagesOf(size int) messageForm {
	return messageForm{Size: size, InPlace: t.inPlace, Patterned: t.check}
}

// describe adds the options to a layout.
func (t *topics) describe(l *report.Layout, logSize, subscribers int) {
	l.Topic = report.Topic{
		Policy: strings.ToLower(t.policy.String()), LogSize: logSize, Subscribers: subscribers, InPlace: t.inPlace, Contents: t.check,
	}
	publishing, checked := "by copy", "numbers"
	if t.inPlace {
		publishing = "in place"
	}
	if t.check {
		checked = "numbers and contents"
	}
	l.Notes = append(l.Notes, fmt.Sprintf("Subscribers: %d, %s", subscribers, l.Policy),
		fmt.Sprintf("Log: %s, published %s", report.SizeText(logSize), publishing), "Checked: "+checked)
}
