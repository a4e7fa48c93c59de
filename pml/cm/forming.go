package cm

import (
	"context"
	"fmt"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/modex"
)

// Formed follows the job's fence. It checks the next rank's choice of layer, so that a job of
// mixed choices fails somewhere even if those ranks never talk.
func (l *Layer) Formed(ctx context.Context) error {
	self, world := l.Directory.Self(), l.Directory.World()
	next := world.Name((self.Rank + 1) % world.Size())
	if _, err := l.Greeting(ctx, next); err != nil {
		return fmt.Errorf("%w: rank %d: %w", core.ErrUnreachable, next.Rank, err)
	}
	if !l.limits.WholeJob {
		return nil
	}
	for name := range world.All() {
		if name == self {
			continue
		}
		address, err := l.readAddress(ctx, name)
		if err == nil {
			l.Engine.Do(func() { l.wired[name], err = l.transport.Connect(address) })
		}
		if err != nil {
			return fmt.Errorf("%w: %s needs the whole job, and cannot add rank %d: %w", core.ErrUnreachable, l.name, name.Rank, err)
		}
	}
	return nil
}

// An address is published in parts, of which only the last is shorter than a record may be.
func addressKey(part int) string { return fmt.Sprint("mtl.", part) }

func (l *Layer) publishAddress(ctx context.Context) error {
	var rest []byte
	l.Engine.Do(func() { rest = l.transport.Address() })
	for part := 0; ; part++ {
		size := min(len(rest), modex.MaxValue)
		if err := l.Directory.Publish(ctx, addressKey(part), rest[:size]); err != nil || size < modex.MaxValue {
			return err
		}
		rest = rest[size:]
	}
}

func (l *Layer) readAddress(ctx context.Context, name core.Name) (address []byte, err error) {
	for part := 0; ; part++ {
		record, err := l.Directory.Record(ctx, name, addressKey(part))
		address = append(address, record...)
		if err != nil || len(record) < modex.MaxValue {
			return address, err
		}
	}
}
