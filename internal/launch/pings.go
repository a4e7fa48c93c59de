package launch

import (
	"fmt"

	"github.com/volley/volley/internal/launch/control"
)

// noteDeparture says that a rank has closed or exited. It may have been the last to watch some rank of any job, so
// with FT the daemons watch them all from now on.
func (s *supervisor) noteDeparture() {
	if !s.departed {
		s.departed = true
		for _, l := range s.jobs {
			l.orderPings()
		}
	}
}

func (l *launcher) orderPings() {
	if l.FT && l.formed && l.departed {
		l.broadcast(control.PingAll{})
	}
}

func (l *launcher) evictUnresponsive(r *rank, m control.Unresponsive) {
	if l.FT && !l.ending() {
		r.evict(fmt.Sprintf("was killed, since it did not answer the launcher for %v (failure_timeout is %v)", m.Silence, m.Timeout))
	}
}
