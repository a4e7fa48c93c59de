package launch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"sync"
	"syscall"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/plain"
	"github.com/volley/volley/internal/sys"
)

// ownRank stands for the launcher as a source of output.
const ownRank = -1

// output writes what the ranks print, so that a slow reader holds up only those ranks.
type output struct {
	stdout, stderr *control.Inbox // one, if they have one destination
	broken         chan error     // the first failure to write
	writers        sync.WaitGroup
}

func newOutput(stdout, stderr io.Writer, tagged bool) *output {
	o := &output{broken: make(chan error, 1)}
	o.stdout = o.open(stdout, tagged)
	o.stderr = o.stdout
	if !sameDestination(stdout, stderr) {
		o.stderr = o.open(stderr, tagged)
	}
	return o
}

func sameDestination(a, b io.Writer) bool {
	fileA, isFileA := a.(*os.File)
	fileB, isFileB := b.(*os.File)
	if !isFileA || !isFileB {
		return reflect.ValueOf(a).Comparable() && a == b
	}
	infoA, errA := fileA.Stat()
	infoB, errB := fileB.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (o *output) open(to io.Writer, tagged bool) *control.Inbox {
	inbox, s := control.NewInbox(), &sink{to: to, tagged: tagged}
	o.writers.Go(func() {
		inbox.Drain(func(d control.Data) (credit bool) {
			if err := s.write(source{d.Job, d.Rank, d.Stream}, d.Bytes); err != nil {
				select {
				case o.broken <- err:
				default:
				}
			}
			return true
		})
	})
	return inbox
}

func (o *output) add(from *control.Flow, d control.Data) {
	if d.Stream == control.Stdout {
		o.stdout.Add(from, d)
	} else {
		o.stderr.Add(from, d)
	}
}

// say writes a line of the launcher's own.
func (o *output) say(line string) {
	o.add(nil, control.Data{Stream: control.Stderr, Rank: ownRank, Bytes: []byte("volley: " + plain.Lines(line) + "\n")})
}

// close writes lastLine, if any, after all other output. It returns a channel that is closed when all is written.
func (o *output) close(lastLine string) <-chan struct{} {
	if lastLine != "" {
		o.say(lastLine)
	}
	o.stdout.Close()
	o.stderr.Close()
	written := make(chan struct{})
	go func() {
		o.writers.Wait()
		close(written)
	}()
	return written
}

// A source is one writer to a sink.
type source struct {
	job, rank int
	stream    control.Stream
}

// A sink is a destination that many sources share.
type sink struct {
	to      io.Writer // nil discards
	tagged  bool
	last    source
	midLine bool // last's line is unfinished
	scratch []byte
}

// write fails once, and discards from then on.
func (s *sink) write(from source, text []byte) (err error) {
	if s.to == nil || len(text) == 0 {
		return nil
	}
	out := text
	switch {
	case from.rank == ownRank:
		out = s.label(from, "", text)
	case s.tagged && from.job > 0:
		out = s.label(from, fmt.Sprintf("[%d:%d] ", from.job, from.rank), text)
	case s.tagged:
		out = s.label(from, fmt.Sprintf("[%d] ", from.rank), text)
	}
	s.last, s.midLine = from, text[len(text)-1] != '\n'
	err = writeAll(s.to, out)
	if err != nil {
		s.to = nil
	}
	return err
}

// writeAll waits for room in a file that has become non-blocking since it was opened. Any process that shares the file
// can cause that, as rank 0 can with the launcher's terminal.
func writeAll(to io.Writer, text []byte) error {
	for {
		n, err := to.Write(text)
		file, isFile := to.(*os.File)
		if !isFile || !errors.Is(err, syscall.EAGAIN) {
			return err
		}
		text = text[n:]
		sys.AwaitWritable(int(file.Fd()))
	}
}

// label puts a tag before each line that text starts, and never continues another's line.
func (s *sink) label(from source, tag string, text []byte) []byte {
	out := s.scratch[:0]
	continues := s.midLine && s.last == from
	if s.midLine && !continues {
		out = append(out, '\n')
	}
	for line := range bytes.Lines(text) {
		if !continues {
			out = append(out, tag...)
		}
		out, continues = append(out, line...), false
	}
	s.scratch = out
	return out
}
