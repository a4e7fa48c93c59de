package oob

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
)

// A Joiner is a transport that can make a link to a foreign process: a service's client or server, which is no rank and is
// not trusted. All that passes between the two is part of the service protocol, and so must never change within a version.
//
// Such a link carries only frames, and is not Resumable by itself. Whatever the peer does, the link costs a bounded amount of
// memory and of time in each Poll, and none while it is quiet. The peer can reach nothing that another link uses. A link ends with an error that
// wraps btl.ErrGone only if the peer is dead.
type Joiner interface {
	// JoinForeign is called without the lock, at both ends. The server attaches first, and then tells the client to. After an
	// error no link is attached here, and no goodbye has been said.
	JoinForeign(ctx context.Context, f Foreign) error
}

// Foreign is one end of a connection to a foreign process.
type Foreign struct {
	// Conn has TLS, even on a Unix socket. The caller has its reads and writes fail when the context ends, and closes it afterwards.
	Conn *Conn
	// Client says which end this is.
	Client bool
	// Encrypt says that a link which sends its frames over Conn goes on with TLS.
	Encrypt bool
	// Attach takes the place of btl.Host's, and is also called inside Do.
	Attach func(btl.Link) (btl.Sink, error)
}

// A Counter is a foreign link that can tell how far its peer had read.
type Counter interface {
	// Delivered is called in Ended. If known, the peer's sink has had no more than the first so many frames, and never will.
	Delivered() (frames uint64, known bool)
}

// A Passer is a foreign link on which the server can give the client files.
type Passer interface {
	// Pass lends a descriptor for the length of the call, and returns a number above 0. A frame that is sent afterwards may name that.
	Pass(fd int) (number uint32, err error)
	// Take is called in Deliver, and gives the caller the descriptor. A link keeps only the last few that have not been taken.
	Take(number uint32) (fd int, err error)
}

// ServeForeign accepts connections until listener is closed, and calls answer for each in a goroutine of its own. That takes
// over the connection. It returns when all those calls have. Reads and writes fail once answer's context ends: with ctx, or
// when the caller has taken too long or is crowded out.
func ServeForeign(ctx context.Context, listener net.Listener, logger *slog.Logger, answer func(ctx context.Context, socket net.Conn) error) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	warn := sync.OnceFunc(func() {
		logger.Warn("volley: clients must wait, since this process is out of descriptors; see ulimit -n", "limit", sys.FileLimit())
	})
	for pending := newPendingSet(); ; {
		socket, err := listener.Accept()
		if err != nil {
			if sys.OutOfDescriptors(err) {
				warn()
			}
			if errors.Is(err, net.ErrClosed) || !core.Pause(ctx, acceptPause) {
				return
			}
			continue
		}
		p := pending.admit(ctx)
		if p == nil {
			socket.Close()
			return
		}
		tasks.Go(func() {
			defer p.leave()
			if err := WithContext(p.ctx, socket, func() error { return answer(p.ctx, socket) }); err != nil {
				logger.Debug("volley: a client has not connected", "from", socket.RemoteAddr(), "error", err)
			}
		})
	}
}
