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
	self, world := l.directory.Self(), l.directory.World()
	if err := l.host.Vet(ctx, world.Name((self.Rank+1)%world.Size())); err != nil || !l.limits.WholeJob {
		return err
	}
	for name := range world.All() {
		if name == self {
			continue
		}
		address, err := l.readAddress(ctx, name)
		if err == nil {
			l.engine.Do(func() { l.wired[name], err = l.transport.Connect(address) })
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
	l.engine.Do(func() { rest = l.transport.Address() })
	for part := 0; ; part++ {
		size := min(len(rest), modex.MaxValue)
		if err := l.directory.Publish(ctx, addressKey(part), rest[:size]); err != nil || size < modex.MaxValue {
			return err
		}
		rest = rest[size:]
	}
}

func (l *Layer) readAddress(ctx context.Context, name core.Name) (address []byte, err error) {
	for part := 0; ; part++ {
		record, err := l.directory.Record(ctx, name, addressKey(part))
		if address = append(address, record...); err != nil || len(record) < modex.MaxValue {
			return address, err
		}
	}
}
