package service

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func newBenchTopic(b *testing.B) (*Topic, *Client) {
	server := NewServer(newProcess(b))
	topic, err := server.Topic("t", 4<<20)
	require.NoError(b, err)
	address, err := server.Listen(newPath(b))
	require.NoError(b, err)
	client, err := Dial(context.Background(), newProcess(b), address)
	require.NoError(b, err)
	return topic, client
}

// BenchmarkPublish has subscribers that do not read, so that it shows what their number alone costs.
func BenchmarkPublish(b *testing.B) {
	for _, subscribers := range []int{0, 1, 16, 256} {
		b.Run(fmt.Sprint(subscribers), func(b *testing.B) {
			topic, client := newBenchTopic(b)
			ctx, message := context.Background(), make([]byte, 64)
			for range subscribers {
				_, err := client.Subscribe(ctx, "t", Lossy)
				require.NoError(b, err)
			}
			for b.Loop() {
				_ = topic.Publish(ctx, message)
			}
		})
	}
}

func BenchmarkPublishFromManyGoroutines(b *testing.B) {
	topic, _ := newBenchTopic(b)
	b.SetParallelism(8)
	b.RunParallel(func(pb *testing.PB) {
		for message := make([]byte, 64); pb.Next(); {
			_ = topic.Publish(context.Background(), message)
		}
	})
}

// BenchmarkPublishAndNext stays on one core, so that it shows the instructions and not the cache misses.
func BenchmarkPublishAndNext(b *testing.B) {
	for _, policy := range policies {
		b.Run(policy.String(), func(b *testing.B) {
			topic, client := newBenchTopic(b)
			ctx, message := context.Background(), make([]byte, 64)
			s, err := client.Subscribe(ctx, "t", policy)
			require.NoError(b, err)
			for b.Loop() {
				_ = topic.Publish(ctx, message)
				_, _ = s.Next(ctx)
			}
		})
	}
}
