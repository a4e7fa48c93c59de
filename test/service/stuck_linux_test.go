package service_test

import (
	"context"
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/actors"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/service"
)

// hang has rank 1 call a handler at rank 0 that never returns.
func hang(args []string) error {
	ctx := context.Background()
	p, err := volley.Init(ctx)
	if err != nil {
		return err
	}
	if p.World().Rank() == 1 {
		client, err := service.Dial(ctx, p, args[0])
		if err == nil {
			_, err = client.Call(ctx, "order", nil, nil)
		}
		return err
	}
	s := service.NewServer(p)
	s.Handle("order", func(context.Context, []byte, []byte) ([]byte, error) {
		fmt.Println("stuck")
		select {}
	})
	if _, err := s.Listen(args[0]); err != nil {
		return err
	}
	select {}
}

func TestAStuckJobsReportHasItsCalls(t *testing.T) {
	t.Parallel()
	address := actors.NewStage(t).Path().Address
	job := harness.Start(t, harness.Job(2, harness.Program("hang", address)))
	job.Await("stuck", 1)
	job.Signal(syscall.SIGQUIT)
	report := job.Wait().Stderr
	for _, line := range []string{
		"serves at " + address + "; clients: 1", `has not answered calls of "order": 1`, "owes answers to its client pid ",
		"is in service.Client.Call, called by service_test.hang at stuck_linux_test.go:", "is a client of " + address + ", over ", "; calls that wait: 1",
	} {
		assert.Contains(t, report, line)
	}
}

func TestAStuckJobsReportHasItsTopics(t *testing.T) {
	t.Parallel()
	s := actors.NewStage(t, "VOLLEY_FAILURE_TIMEOUT=1h")
	ranks := s.Job(2)
	server := ranks[0].Offer().Serve(s.Path())
	ranks[1].Dial(s.Path())
	ranks[1].Subscribe(server, service.Reliable)
	server.Publish(actors.Burst{})
	server.AwaitHeldBack()
	assert.Regexp(t, `waits for its client pid \d+.* to read the topic "numbers"`, server.StuckReport())
}
