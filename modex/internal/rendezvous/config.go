package rendezvous

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/secure"
)

// The variables that describe a rank's place. They are not parameters, whose values are shown.
var (
	envAddress = param.Reserve("rendezvous")
	envRank    = param.Reserve("rank")
	envSize    = param.Reserve("size")
	envTimeout = param.Reserve("rendezvous_timeout")
)

const defaultTimeout = "5m"

// A Config is what a process needs to find its job.
type Config struct {
	Rank, Size int
	Address    string // of rank 0, as host:port
	Secret     []byte
	Timeout    time.Duration // for the job to form
}

func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// RankID returns text that identifies the rank which the environment describes, even in part. It is empty if there is
// none.
func RankID() string {
	parts := []string{getenv(envAddress), getenv(envRank), getenv(envSize)}
	if slices.Max(parts) == "" {
		return ""
	}
	return strings.Join(parts, " ")
}

// FromEnvironment reads the configuration. No error holds the secret.
func FromEnvironment() (c Config, err error) {
	required := []string{envAddress, envRank, envSize}
	if missing := slices.DeleteFunc(required, func(name string) bool { return getenv(name) != "" }); len(missing) > 0 {
		return Config{}, fmt.Errorf("a job without a launcher also needs %s", strings.Join(missing, " and "))
	}
	var ok bool
	c.Rank, c.Size, ok = pmi.ParsePlace(getenv(envRank), getenv(envSize))
	if !ok {
		return Config{}, fmt.Errorf("%s=%.40q and %s=%.40q name no rank of a job: ranks count from 0",
			envRank, getenv(envRank), envSize, getenv(envSize))
	}
	c.Address = getenv(envAddress)
	host, port, _ := net.SplitHostPort(c.Address) // both are empty if it fails
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || host == "" {
		return Config{}, fmt.Errorf("%s=%.80q: want rank 0's host and a port, such as node1:7400 or [fd00::1]:7400", envAddress, c.Address)
	}
	c.Timeout, err = param.Duration(time.Millisecond, 24*time.Hour)(cmp.Or(getenv(envTimeout), defaultTimeout))
	if err != nil {
		return Config{}, fmt.Errorf("%s=%.40q: %w", envTimeout, getenv(envTimeout), err)
	}
	c.Secret, err = secure.SecretFromEnvironment()
	if err != nil {
		return Config{}, err
	}
	return c, nil
}

// listenAddress returns where rank 0 listens, and whether other hosts can connect there. Given a host name it listens
// on every interface, since on its own host the name may not resolve yet, or may resolve to loopback.
func (c *Config) listenAddress() (address string, distributed bool) {
	host, port, _ := net.SplitHostPort(c.Address)
	if ip, err := netip.ParseAddr(host); err == nil {
		return c.Address, !ip.IsLoopback()
	}
	if strings.EqualFold(host, "localhost") {
		return c.Address, false
	}
	return ":" + port, true
}
