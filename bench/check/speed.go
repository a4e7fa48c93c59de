package check

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/volley/volley"
)

// The tags on a pair's communicator. The end that keeps the time steers the other by tags, which damage to a payload
// cannot change.
const (
	dataTag = iota
	replyTag
	stopTag
	againTag  // another sample of the same size
	longerTag // one that is sampleGrowth times as long
)

const (
	// measuringTime ends each measurement, so that a slow link takes little longer than a fast one.
	measuringTime = 20 * time.Millisecond

	fewestTrips, mostTrips = 9, 200

	shortestSample, longestSample = 64 << 10, 4 << 20
	sampleGrowth                  = 4
	mostSamples                   = 12
)

func (x *exchange) measure(ctx context.Context) error {
	steps := []func(context.Context) error{x.timeTrips, x.sendSamples, x.receiveSamples}
	if x.self == 1 {
		steps = []func(context.Context) error{x.echo, x.receiveSamples, x.sendSamples}
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// roundTrip sends buf, and waits for an empty reply.
func (x *exchange) roundTrip(ctx context.Context, tag int, buf []byte) (time.Duration, error) {
	start := time.Now()
	if err := x.comm.Send(ctx, x.peer, tag, buf); err != nil {
		return 0, err
	}
	_, err := x.comm.Recv(ctx, x.peer, replyTag, nil)
	return max(time.Since(start), 1), err
}

func (x *exchange) timeTrips(ctx context.Context) error {
	x.begin("measuring latency")
	var trips []time.Duration
	for start := time.Now(); len(trips) < fewestTrips || len(trips) < mostTrips && time.Since(start) < measuringTime; {
		took, err := x.roundTrip(ctx, dataTag, nil)
		if err != nil {
			return err
		}
		trips = append(trips, took)
	}
	x.record(func(e *End) { e.Latency = float64(median(trips)) / 2 / float64(time.Microsecond) })
	return x.comm.Send(ctx, x.peer, stopTag, nil)
}

func (x *exchange) echo(ctx context.Context) error {
	x.begin("measuring latency")
	for {
		status, err := x.comm.Recv(ctx, x.peer, volley.AnyTag, nil)
		if err != nil || status.Tag == stopTag {
			return err
		}
		if err := x.comm.Send(ctx, x.peer, replyTag, nil); err != nil {
			return err
		}
	}
}

// sendSamples keeps the best rate of ever longer messages, since noise only lowers a rate.
func (x *exchange) sendSamples(ctx context.Context) error {
	var spent time.Duration
	for samples, size, tag := 0, shortestSample, againTag; samples < mostSamples && spent < measuringTime; samples++ {
		x.begin("a message of %d bytes in %s", size, reused)
		send, _ := x.take(reused, size)
		mine, _ := x.nextContents(size)
		mine.Fill(send)
		if _, err := x.roundTrip(ctx, tag, nil); err != nil { // the receive is then posted
			return err
		}
		took, err := x.roundTrip(ctx, dataTag, send)
		if err != nil {
			return err
		}
		x.record(func(e *End) { e.Bandwidth = max(e.Bandwidth, float64(size)/1e6/took.Seconds()) })
		spent, tag = spent+took, againTag
		if size < longestSample {
			size, tag = size*sampleGrowth, longerTag
		}
	}
	return x.comm.Send(ctx, x.peer, stopTag, nil)
}

func (x *exchange) receiveSamples(ctx context.Context) error {
	for size := shortestSample; ; {
		status, err := x.comm.Recv(ctx, x.peer, volley.AnyTag, nil)
		if err != nil || status.Tag == stopTag {
			return err
		}
		if status.Tag == longerTag {
			size = min(size*sampleGrowth, longestSample)
		}
		x.begin("a message of %d bytes in %s", size, reused)
		_, recv := x.take(reused, size)
		_, theirs := x.nextContents(size)
		receiving := x.comm.Irecv(x.peer, dataTag, recv)
		if err := x.comm.Send(ctx, x.peer, replyTag, nil); err != nil {
			return err
		}
		if _, err := receiving.Wait(ctx); err != nil {
			return err
		}
		if err := x.comm.Send(ctx, x.peer, replyTag, nil); err != nil {
			return err
		}
		x.verify(recv, theirs)
	}
}

// median returns the upper of two middle values, and zero for none.
func median[T cmp.Ordered](values []T) (middle T) {
	if len(values) == 0 {
		return middle
	}
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
