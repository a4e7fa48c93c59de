package bench

import (
	"context"
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/service"
)

func TestBadTopicsNameTheCause(t *testing.T) {
	for line, want := range map[string]string{
		"--policy best":                    "-policy: want reliable, lossy or latest",
		"--log 1k":                         "-log: want",
		"--subscriptions 1025":             "-subscriptions: want a whole number from 1 to 1024",
		"-m 4:64":                          "start -m from 8",
		"--log 128k":                       "cannot publish 64 KiB, which is over a quarter of the log's 128 KiB",
		"-log 1G -m 256M -subscriptions 9": "lower -m or --subscriptions",
		"-z":                               "takes -z only with --latency",
		"--latency --duration 1s":          "leave out -duration",
		"--latency --dial unix:a":          "needs both ends in one job",
		"--latency":                        "needs exactly 2 ranks, not 1",
		"--dial unix:a --log 1M":           "give -log to the command that has --listen",
		"--listen unix:a --policy lossy":   "give -policy to the command that has --dial",
		"":                                 "needs at least 2 ranks, not 1",
	} {
		b, err := parse("topic " + line)
		if err == nil {
			err = b.Validate(1)
		}
		assert.ErrorContains(t, err, want, line)
	}
}

// newTopic returns both ends of a topic with the smallest log.
func newTopic(t *testing.T, policy service.Policy, form messageForm) (context.Context, *burstServer, *subscriber) {
	t.Chdir(t.TempDir())
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	p, err := volley.Init(ctx)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Close()) })
	out := &burstServer{logSize: minLogSize}
	server, err := out.serve(p)
	require.NoError(t, err)
	_, err = server.Listen("unix:topic")
	require.NoError(t, err)
	client, err := service.Dial(ctx, p, "unix:topic")
	require.NoError(t, err)
	in, err := subscribe(ctx, client, policy, "it")
	require.NoError(t, err)
	out.prepare(form)
	return ctx, out, in
}

func TestAWrongMessageIsFound(t *testing.T) {
	form := messageForm{Size: 20, Patterned: true}
	for want, c := range map[string]struct {
		policy service.Policy
		number uint64
		size   int
	}{
		"it got message 6 when 5 was due":                {service.Lossy, 6, 20},
		"it got message 4 when 5 was due":                {service.Reliable, 4, 20},
		"it got message 3 when 5 was due":                {service.Latest, 3, 20},
		"it got 19 bytes in message 5, and not 20":       {service.Reliable, 5, 19},
		"it got wrong data: size 20, message 9, byte 19": {service.Latest, 9, 20},
	} {
		t.Run(want, func(t *testing.T) {
			ctx, out, in := newTopic(t, c.policy, form)
			message := make([]byte, c.size)
			binary.LittleEndian.PutUint64(message, c.number|lastBit)
			contentOf(c.size, c.number).Fill(message[numberSize:])
			message[c.size-1]++
			require.NoError(t, out.topic.Publish(ctx, message))
			in.due = 5
			require.NoError(t, in.readBurst(ctx, form))
			assert.Equal(t, want, in.fault)
		})
	}
}

func TestAGapMustAccountExactlyForWhatWasMissed(t *testing.T) {
	const published = 100_000
	for unreported := range uint64(2) {
		ctx, out, in := newTopic(t, service.Lossy, messageForm{Size: 1024})
		for range published - 1 {
			require.NoError(t, out.publish(ctx, 0))
		}
		out.next += unreported
		require.NoError(t, out.publish(ctx, lastBit))
		require.NoError(t, in.readBurst(ctx, out.form))
		assert.Less(t, in.received, published)
		assert.Equal(t, []string{"", "it got message 100000 when 99999 was due"}[unreported], in.fault)
	}
}

func TestATopicsLoopsDoNotAllocate(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector allocates")
	}
	for _, inPlace := range []bool{false, true} {
		ctx, out, in := newTopic(t, service.Reliable, messageForm{Size: 64, InPlace: inPlace, Patterned: true})
		assert.Zero(t, testing.AllocsPerRun(1000, func() {
			require.NoError(t, out.publish(ctx, lastBit))
			require.NoError(t, in.readBurst(ctx, out.form))
		}))
		assert.Equal(t, []any{1001, ""}, []any{in.received, in.fault})
	}
}

func TestABurstThatAKilledRunLeftCanBeEnded(t *testing.T) {
	ctx, out, in := newTopic(t, service.Lossy, messageForm{Size: 8})
	_, err := out.start(ctx, []byte(`{"Size": 8, "Duration": 3600000000000}`), nil)
	require.NoError(t, err)
	reply, err := out.stop(ctx, nil, nil)
	require.NoError(t, err)
	require.NoError(t, in.readBurst(ctx, out.form))
	assert.Contains(t, string(reply), fmt.Sprintf(`"Next":%d,`, in.due))
}

func TestABurstForOtherNumbersIsRefused(t *testing.T) {
	ctx, out, _ := newTopic(t, service.Lossy, messageForm{Size: 8})
	_, err := out.start(ctx, []byte(`{"Size": 8, "First": 7}`), nil)
	assert.ErrorIs(t, err, errSharedPublisher)
}

func TestThroughputIsThatOfTheSlowestSubscriber(t *testing.T) {
	_, options := mustParse[*topics](t, "topic")
	timed := burstOutcome{published: 1000, elapsed: time.Second, readings: []reading{
		{Received: 1000, Elapsed: 2 * time.Second}, {Received: 400, Elapsed: time.Second / 2},
	}}
	assert.Equal(t, report.Row{
		Size: new(1000), Iterations: 1000, Warmup: 7, Check: report.Fail,
		Values:   map[string]float64{"rate": 400, "bandwidth": 0.4, "missed": 30, "publish": 1e6},
		Warnings: []string{"at 1000 B, reliable subscribers missed 600 messages"},
	}, (&throughput{topics: options}).row(1000, burstOutcome{published: 7, fault: "in the warm-up"}, timed))
}

func FuzzParseBurst(f *testing.F) {
	for _, seed := range []string{`{"Size": 8, "Duration": 5}`, `{"Size": 7}`, `{"Size": 1025}`, `{"Size": 8, "Duration": -1}`, `{`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, request []byte) {
		if asked, err := parseBurst(request, 4096); err == nil {
			assert.IsNonDecreasing(t, []int{8, asked.Size, 1024})
			assert.IsNonDecreasing(t, []time.Duration{0, asked.Duration, maxDuration})
		}
	})
}
