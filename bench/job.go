package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/plain"
)

// collectTag is above every tag that timed messages use.
const collectTag = volley.MaxTag

// A job is one rank's view of a running benchmark.
type job struct {
	*Benchmark
	process  *volley.Process
	world    *volley.Comm
	params   map[string]string
	out      io.Writer
	started  time.Time
	clock    func() time.Duration // the time since started
	gc       func()               // runtime.GC
	initTime time.Duration
	buffers
}

// newWriter is collective, and returns nil except at rank 0. This rank must already have sent to peers.
func (j *job) newWriter(ctx context.Context, layout report.Layout, peers ...int) (*report.Writer, error) {
	transports, err := transportsTo(j.world, peers)
	if err != nil {
		return nil, err
	}
	return j.newWriterOver(ctx, layout, transports)
}

// newWriterOver is newWriter for a rank that names the transports which it times.
func (j *job) newWriterOver(ctx context.Context, layout report.Layout, timed []string) (*report.Writer, error) {
	type place struct {
		Host       uint64
		Transports []string
	}
	self, err := j.world.Peer(j.world.Rank())
	if err != nil {
		return nil, err
	}
	places, err := collect(ctx, j.world, place{self.HostID, timed})
	if places == nil {
		return nil, err
	}

	hosts, transports := map[uint64]bool{}, []string{}
	for _, p := range places {
		hosts[p.Host] = true
		transports = append(transports, p.Transports...)
	}
	slices.Sort(transports)
	if layout.Alloc {
		layout.Notes = append(layout.Notes, "Buffers: Alloc")
	}
	return report.NewWriter(j.out, j.format, report.Run{
		Benchmark: j.name,
		Started:   j.started.UTC().Truncate(time.Second),
		Layout:    layout,
		Setting: report.Setting{
			Ranks: len(places), Hosts: len(hosts), Transports: slices.Compact(transports), Params: j.params,
			Go: runtime.Version(), OS: runtime.GOOS, Arch: runtime.GOARCH,
			CPUs: runtime.NumCPU(), GOMAXPROCS: runtime.GOMAXPROCS(0),
		},
	}), nil
}

// addRow writes a row. CSV has no place for its warnings and JSON is seldom read by eye, so those also go to standard error.
func (j *job) addRow(writer *report.Writer, row report.Row) error {
	if j.format != report.Table {
		for _, warning := range row.Warnings {
			fmt.Fprintln(os.Stderr, "volley: warning:", plain.Text(warning))
		}
	}
	return writer.Add(row)
}

// sharesHost reports whether a rank is on this one's host.
func (j *job) sharesHost(rank int) (bool, error) {
	self, selfErr := j.world.Peer(j.world.Rank())
	peer, peerErr := j.world.Peer(rank)
	return self.HostID == peer.HostID, cmp.Or(selfErr, peerErr)
}

// transportsTo returns the sorted names of the transports that c uses to reach ranks.
func transportsTo(c *volley.Comm, ranks []int) (names []string, err error) {
	for _, rank := range ranks {
		peer, err := c.Peer(rank)
		if err != nil {
			return nil, err
		}
		names = append(names, peer.Transports...)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// tabulate measures each size at every rank. Rank 0, which has the writer, makes a row from all their outcomes. It goes
// on after wrong data, so that the table shows every size that fails.
func (j *job) tabulate(ctx context.Context, writer *report.Writer, sizes []int,
	measure func(size int) (outcome, error), row func(size int, byRank []outcome) report.Row,
) error {
	var fault string
	for done, size := range sizes {
		j.announce(done, len(sizes), report.SizeText(size))
		mine, err := measure(size)
		if err != nil {
			return err
		}
		all, err := collect(ctx, j.world, mine)
		if err != nil {
			return err
		}
		if writer != nil {
			fault = cmp.Or(fault, firstFault(all))
			if err := writer.Add(row(size, all)); err != nil {
				return err
			}
		}
	}
	return finish(writer, fault)
}

// finish ends a table, and returns its first fault. A rank that writes none has no writer.
func finish(writer *report.Writer, fault string) error {
	if writer == nil {
		return nil
	}
	if err := writer.Finish(); err != nil || fault == "" {
		return err
	}
	return errors.New(fault)
}

// collect gives rank 0 every rank's value, and the other ranks nil.
func collect[T any](ctx context.Context, c *volley.Comm, mine T) ([]T, error) {
	if c.Rank() != 0 {
		data, err := json.Marshal(mine)
		if err != nil {
			return nil, err
		}
		return nil, c.Send(ctx, 0, collectTag, data)
	}
	all := make([]T, c.Size())
	all[0] = mine
	for rank := 1; rank < len(all); rank++ {
		data, _, err := c.RecvAppend(ctx, rank, collectTag, nil)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(data, &all[rank]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// together runs one size's iterations at the same time as every other rank.
func (j *job) together(ctx context.Context, iterate func() error) error {
	j.gc() // so that the set-up's garbage is not collected in the timed part
	if err := j.world.Barrier(ctx); err != nil {
		return err
	}
	if err := iterate(); err != nil {
		return err
	}
	return j.world.Barrier(ctx) // ranks that are done wait here, so that their reports do not disturb those that are not
}
