package bench

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/plain"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/service"
)

const (
	invitationTag, endTag     = 0, 1
	clientsColor, serverColor = 0, 1

	// endCheckPeriod is the time between a serving rank's checks for the end of the run.
	endCheckPeriod = 50 * time.Millisecond
	// dialTime limits the wait at each address of a serving rank.
	dialTime = 5 * time.Second
	// shutdownTime limits the wait for clients to take their last answers.
	shutdownTime = 5 * time.Second
)

// A serverMaker returns a server that is ready to listen. It must answer echoMethod.
type serverMaker func(p *volley.Process, options ...service.Option) (*service.Server, error)

// serveUntilSignal serves at address until SIGINT or SIGTERM.
func serveUntilSignal(ctx context.Context, j *job, address string, newServer serverMaker) error {
	options, err := secretOptions(address)
	if err != nil {
		return err
	}
	signalled, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	server, err := newServer(j.process, options...)
	if err != nil {
		return err
	}
	defer func() { _ = server.Close() }() // it cannot fail
	address, err = server.Listen(address)
	if err != nil {
		return err
	}
	fmt.Fprintln(j.out, "listening at", plain.Text(address))
	<-signalled.Done()
	stop() // a second signal ends the program
	ctx, cancel := context.WithTimeout(ctx, shutdownTime)
	defer cancel()
	return server.Shutdown(ctx)
}

// An invitation tells the other ranks how to reach the serving one.
type invitation struct {
	Addresses []netip.AddrPort
	Secret    string
}

// inviteOthers starts a server, and sends every other rank the invitation that dialRank takes.
func inviteOthers(ctx context.Context, j *job, newServer serverMaker) (_ *service.Server, err error) {
	invite := invitation{Secret: rand.Text()}
	server, err := newServer(j.process, service.WithSecret([]byte(invite.Secret)))
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = server.Close() // it cannot fail
		}
	}()
	invite.Addresses, err = listenForJob(j, server)
	if err != nil {
		return nil, err
	}
	message, err := json.Marshal(invite)
	if err != nil {
		return nil, err
	}
	for rank := range j.world.Size() {
		if rank == j.world.Rank() {
			continue
		}
		if err := j.world.Send(ctx, rank, invitationTag, message); err != nil {
			return nil, err
		}
	}
	return server, nil
}

// serveJob serves the job's other ranks until rank 0 says that they have finished.
func serveJob(ctx context.Context, j *job, newServer serverMaker) error {
	server, err := inviteOthers(ctx, j, newServer)
	if err != nil {
		return err
	}
	defer func() { _ = server.Close() }() // it cannot fail
	if _, err := j.newWriterOver(ctx, report.Layout{}, nil); err != nil {
		return err
	}
	if _, err := j.world.Split(ctx, serverColor, 0); err != nil {
		return err
	}

	// A blocking receive would poll beside the server's workers, which no server on its own has to bear.
	end := j.world.Irecv(0, endTag, nil)
	for {
		if _, done, err := end.Test(); done || err != nil {
			return err
		}
		select {
		case <-time.After(endCheckPeriod):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// dialRank takes a rank's invitation, and tries its addresses in turn.
func dialRank(ctx context.Context, j *job, server int) (*service.Client, error) {
	message, _, err := j.world.RecvAppend(ctx, server, invitationTag, nil)
	if err != nil {
		return nil, err
	}
	var invite invitation
	if err := json.Unmarshal(message, &invite); err != nil {
		return nil, err
	}
	local, err := j.sharesHost(server)
	if err != nil {
		return nil, err
	}
	addresses, err := inet.Nearest(invite.Addresses, local)
	if err != nil {
		return nil, err
	}
	failures := []error{fmt.Errorf("rank %d cannot reach the server at any of %v; see the parameter tcp_if", j.world.Rank(), invite.Addresses)}
	for _, address := range addresses {
		client, err := dialEcho(ctx, j, address.String(), dialTime, service.WithSecret([]byte(invite.Secret)))
		if err == nil {
			return client, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// listenForJob has server listen where the job's own transports may.
func listenForJob(j *job, server *service.Server) (addresses []netip.AddrPort, err error) {
	spansHosts := false
	for rank := range j.world.Size() {
		local, err := j.sharesHost(rank)
		if err != nil {
			return nil, err
		}
		spansHosts = spansHosts || !local
	}
	var settings []param.Setting
	for name, value := range j.params {
		settings = append(settings, param.Setting{Name: name, Value: value})
	}
	params, _, err := param.Resolve(settings...)
	if err != nil {
		return nil, err
	}
	err = inet.ListenWith(params, spansHosts, slog.Default(), func(at netip.AddrPort) error {
		address, err := server.Listen(at.String())
		if err == nil {
			addresses = append(addresses, netip.MustParseAddrPort(address))
		}
		return err
	})
	return addresses, err
}

// secretOptions returns the secret from the environment, which only a path can do without.
func secretOptions(address string) ([]service.Option, error) {
	switch secret, err := secure.SecretFromEnvironment(); {
	case err == nil:
		return []service.Option{service.WithSecret(secret)}, nil
	case !errors.Is(err, secure.ErrNoSecret):
		return nil, err
	case strings.HasPrefix(address, "unix:"):
		return nil, nil
	}
	return nil, fmt.Errorf("want unix:PATH, or HOST:PORT and the same secret at both ends, in %s or in the file that %s names",
		secure.EnvSecret, secure.EnvSecretFile)
}
