// Command resident prints each rank's peak resident memory in KiB, after Init or after a flood.
// It leaves out the pages of the program and its libraries. A host's ranks share those, and the state
// of the page cache decides how many of them the kernel maps at each fault.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/volley/volley"
)

var ctx = context.Background()

func main() {
	p, err := volley.Init(ctx)
	check(err)
	if os.Args[1] == "flood" {
		flood(p.World())
	}
	status, err := os.ReadFile("/proc/self/status")
	check(err)
	fmt.Println(field(status, "VmHWM:") - field(status, "RssFile:"))
	check(p.Close())
}

func field(status []byte, name string) (kib int) {
	_, rest, _ := strings.Cut(string(status), name)
	_, err := fmt.Sscan(rest, &kib)
	check(err)
	return kib
}

// flood has rank 1 send to rank 0 for as long as rank 0 waits for rank 2.
func flood(world *volley.Comm) {
	buf, count := make([]byte, 1024), make([]int64, 1)
	switch world.Rank() {
	case 0:
		_, err := world.Recv(ctx, 2, 0, volley.Bytes(count))
		check(err)
		for n := range count[0] {
			_, err := world.Recv(ctx, 1, 0, buf)
			if check(err); volley.Slice[int64](buf)[0] != n {
				log.Fatalf("message %d is out of order", n)
			}
		}
	case 1:
		limited, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		for ; ; count[0]++ {
			copy(buf, volley.Bytes(count))
			err := world.Send(limited, 0, 0, buf)
			if errors.Is(err, context.DeadlineExceeded) {
				break
			}
			check(err)
		}
		if count[0] == 0 {
			log.Fatal("there was no flood")
		}
		check(world.Send(ctx, 2, 0, volley.Bytes(count)))
	case 2:
		_, err := world.Recv(ctx, 1, 0, volley.Bytes(count))
		check(err)
		check(world.Send(ctx, 0, 0, volley.Bytes(count)))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
