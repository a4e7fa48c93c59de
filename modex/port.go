package modex

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/volley/volley/internal/pmi"
)

// With -pmi-port, Hydra gives these in place of a socket.
const (
	envPort = "PMI_PORT"
	envID   = "PMI_ID"
)

// greetingTimeout is ample for a launcher on this host. It ends the wait if some other program has the port.
const greetingTimeout = time.Minute

func portRankID() string {
	if os.Getenv(envPort) == "" || os.Getenv(envID) == "" {
		return ""
	}
	return os.Getenv(envPort) + " " + os.Getenv(envID)
}

func joinByPort(ctx context.Context) (Modex, error) {
	id, err := strconv.ParseUint(os.Getenv(envID), 10, 31)
	if err != nil {
		return nil, fmt.Errorf("%s=%.40q is no number", envID, os.Getenv(envID))
	}
	if err := takeRank(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", os.Getenv(envPort))
	if err != nil {
		return nil, err
	}
	client, rank, size, err := pmi.ConnectByID(ctx, conn, int(id))
	if err != nil {
		return nil, err
	}
	return newPMI(ctx, client, rank, size)
}
