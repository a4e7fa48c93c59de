package inet

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"syscall"

	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/param"
)

var portsParam = param.New("tcp_ports", "",
	"The ports to listen on, such as 7400-7499, for a firewall. Each rank of a host needs one for each transport and open Port, and fails without. Unset: any.", parsePorts)

// A PortRange includes both its ends. The zero value lets the kernel choose.
type PortRange struct{ First, Last uint16 }

func parsePorts(text string) (PortRange, error) {
	if text == "" {
		return PortRange{}, nil
	}
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
	last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
	if firstErr != nil || lastErr != nil || first == 0 || last < first {
		return PortRange{}, errors.New("want a port from 1 to 65535, or a rising range such as 7400-7499")
	}
	return PortRange{uint16(first), uint16(last)}, nil
}

// Ports returns the parameter tcp_ports.
func Ports(params param.Values) PortRange { return portsParam.Get(params) }

// IsSet reports whether the range confines anything.
func (r PortRange) IsSet() bool { return r.First != 0 }

func (r PortRange) String() string { return fmt.Sprint(r.First, "-", r.Last) }

func (r PortRange) size() int { return int(r.Last-r.First) + 1 }

// ErrNoPort marks a range that is used up. That is never a reason to go on without the listener.
var ErrNoPort = errors.New("the range of tcp_ports is used up")

// UsedUp returns an ErrNoPort that says what to do. cause is the last attempt's error.
func (r PortRange) UsedUp(cause error) error {
	return oob.Mark(fmt.Errorf("no port of tcp_ports=%v is free on this host, so widen the range: %w", r, cause), ErrNoPort)
}

// Confined is the capability of a modex that may open listeners of its own.
type Confined interface {
	// SetPorts is called once, before the Fence.
	SetPorts(PortRange)
}

// A PortSearch goes through a range from a random port, so that the ranks of a host do not all try the same ones. One search for all
// of a process's addresses takes the same ports at each, which leaves the others free for a listener on every address.
type PortSearch struct {
	ports PortRange
	start int
}

// Search starts one.
func (r PortRange) Search() PortSearch { return PortSearch{r, rand.IntN(r.size())} }

// Listen has open take a port that is free, and that this user may have. It goes round twice, since two processes that try one
// port at the same moment can both fail.
func (s PortSearch) Listen(open func(port uint16) error) (err error) {
	for i := range 2 * s.ports.size() {
		err = open(s.ports.First + uint16((s.start+i)%s.ports.size()))
		if !s.ports.IsSet() || !errors.Is(err, syscall.EADDRINUSE) && !errors.Is(err, syscall.EACCES) {
			return err
		}
	}
	return s.ports.UsedUp(err)
}
