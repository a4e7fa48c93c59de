package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/registry"
)

const serverUsage = `usage: volley server --report-uri FILE

Holds one registry for several jobs, until it is interrupted. Jobs find it with
"volley run --server file:FILE", or with VOLLEY_SERVER=file:FILE under any launcher.

  --report-uri FILE   where to write the server's URI, which holds its secret

It listens on every interface, or on those that VOLLEY_TCP_IF picks.

Examples:
  volley server --report-uri server.uri &
  volley run --server file:server.uri -n 2 ./producer &
  volley run --server file:server.uri -n 4 ./consumer
`

func serverCommand(args []string) int {
	flags := newFlags()
	path := flags.String("report-uri", "", "")
	err := parseOnlyFlags(flags, args)
	if err == nil && (*path == "" || *path == "-") {
		err = errors.New("--report-uri must name a file: the URI is a secret, and is never printed")
	}
	network, networkErr := serverNetwork()
	err = cmp.Or(err, networkErr)
	if err != nil {
		return explain("server", serverUsage, err)
	}
	return exitStatus("server", serve(network, *path))
}

func serverNetwork() (n registry.Network, err error) {
	n.Params, _, err = resolveParams(param.FromEnviron(os.Environ()))
	if err == nil {
		n.Timeout, err = failureTimeout(n.Params)
	}
	n.Logger = slog.Default()
	return n, err
}

func serve(network registry.Network, path string) error {
	endings := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		endings = append(endings, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), endings...)
	defer stop()
	listener, err := network.Listen(registry.NewStore(), true)
	if err != nil {
		return err
	}
	defer listener.Close()
	remove, err := listener.URI.WriteFile(path)
	if err != nil {
		return fmt.Errorf("cannot write %q: %w", path, err)
	}
	defer remove()
	fmt.Printf("listening at %v; the URI is in %q\n", listener.URI, path)
	<-ctx.Done()
	return nil
}

// findServer resolves --server, or else VOLLEY_SERVER as the ranks would see it. It returns nil if neither is set.
func findServer(flagged *string, rankEnv []string) (*registry.URI, error) {
	source, text := registry.EnvServer, os.Getenv(registry.EnvServer)
	for _, variable := range rankEnv {
		if value, found := strings.CutPrefix(variable, registry.EnvServer+"="); found {
			text = value
		}
	}
	if flagged != nil {
		source, text = "--server", *flagged
	} else if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	uri, err := registry.Resolve(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return &uri, nil
}

// start runs the job. Only the launcher connects to the server, so the ranks' hosts need no route to it.
func (r runRequest) start(ctx context.Context, job launch.Job) (status int, err error) {
	_ = os.Unsetenv(registry.EnvParent) // the job must not inherit a spawning parent's registry; this cannot fail
	if r.showMap {
		if status, err := printPlacement(ctx, job.Stderr, job); err != nil {
			return status, err
		}
	}
	if r.server != nil {
		network := registry.Network{Timeout: max(job.Silence, time.Second), Logger: slog.Default()}
		job.Registry, err = network.Connect(ctx, *r.server)
		if err != nil {
			return 1, err
		}
		defer func() { _ = job.Registry.Close() }() // this cannot fail
	}
	return launch.Run(ctx, job)
}
