package hosts_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
)

var otherBuild = flag.String("hosts.other", "", "another build of the volley command, for BenchmarkBetweenHosts to run too")

// A workload is one of `volley bench`'s, for one size.
type workload struct {
	name             string
	size, iterations int
}

// unbound is the one contender whose ends share both cores, since a program that sleeps wakes sooner that way.
const unbound = "tls.Conn-unbound"

// window is the default of `volley bench bw`.
const window = 64

// BenchmarkBetweenHosts reports µs for latency and MB/s for bw. In each iteration the contenders take turns, with a core for each
// end, and each one's median is reported. Run it with -benchtime 9x.
func BenchmarkBetweenHosts(b *testing.B) {
	hosts := testbed.New(b, 1)
	for _, w := range []workload{
		{"latency", 8, 10_000}, {"latency", 4 << 10, 10_000}, {"latency", 64 << 10, 5000}, {"latency", 128 << 10, 3000}, {"latency", 1 << 20, 500},
		{"bw", 8, 2000}, {"bw", 4 << 10, 1000}, {"bw", 16 << 10, 500}, {"bw", 64 << 10, 300}, {"bw", 128 << 10, 150}, {"bw", 1 << 20, 20},
	} {
		size, iterations := strconv.Itoa(w.size), strconv.Itoa(w.iterations)
		args := []string{"bench", w.name, "-m", size + ":" + size, "-i", iterations, "-x", strconv.Itoa(w.iterations / 10), "--format", "csv"}
		contenders := map[string][]string{
			"auto":     harness.Volley(args...),
			"off":      append([]string{"env", "VOLLEY_ENCRYPT=off"}, harness.Volley(args...)...),
			"tls.Conn": harness.Program("plainTLS", w.name, size, iterations),
			unbound:    harness.Program("plainTLS", w.name, size, iterations),
		}
		if *otherBuild != "" {
			contenders["other"] = append([]string{*otherBuild}, args...)
		}
		b.Run(w.name+"-"+size, func(b *testing.B) {
			figures := map[string][]float64{}
			for b.Loop() {
				for name, command := range contenders {
					figures[name] = append(figures[name], runPair(b, hosts, command, name != unbound))
				}
			}
			b.ReportMetric(0, "ns/op")
			for name, all := range figures {
				b.ReportMetric(slices.Sorted(slices.Values(all))[len(all)/2], name)
			}
		})
	}
}

// runPair returns the figure with which rank 0's output ends.
func runPair(b *testing.B, hosts *testbed.Cluster, command []string, bind bool) float64 {
	var ranks []*harness.Process
	for rank, h := range []*testbed.Host{hosts.Head, hosts.Hosts[0]} {
		cores := map[bool]string{true: strconv.Itoa(rank), false: "0,1"}[bind]
		bound := append([]string{"taskset", "-c", cores}, command...)
		ranks = append(ranks, harness.Start(b, h.Command(bound...), rendezvous(rank, 2)))
	}
	ranks[1].Wait().OK(b)
	output := strings.TrimSpace(ranks[0].Wait().OK(b).Stdout)
	figure, err := strconv.ParseFloat(output[strings.LastIndex(output, ",")+1:], 64)
	require.NoError(b, err, output)
	return figure
}

// plainTLS is a workload as one would write it with crypto/tls alone.
func plainTLS(args []string) error {
	size, _ := strconv.Atoi(args[1])
	iterations, _ := strconv.Atoi(args[2])
	conn, leads, err := meetOverTLS()
	if err != nil {
		return err
	}
	defer conn.Close()
	out, in := make([]byte, size), make([]byte, size)
	sends, receives := 1, 1
	if args[0] == "bw" && leads {
		sends, in = window, in[:1]
	} else if args[0] == "bw" {
		receives, out = window, out[:1]
	}
	var began time.Time
	for i := -iterations / 10; i < iterations; i++ {
		if i == 0 {
			began = time.Now()
		}
		for _, sending := range [2]bool{leads, !leads} {
			for n := 0; sending && n < sends && err == nil; n++ {
				_, err = conn.Write(out)
			}
			for n := 0; !sending && n < receives && err == nil; n++ {
				_, err = io.ReadFull(conn, in)
			}
		}
	}
	each := time.Since(began).Seconds() * 1e6 / float64(iterations)
	fmt.Println(map[string]float64{"latency": each / 2, "bw": float64(window*size) / each}[args[0]])
	return err
}

func meetOverTLS() (conn net.Conn, leads bool, err error) {
	if os.Getenv("VOLLEY_RANK") != "0" {
		for conn, err = nil, io.EOF; err != nil; time.Sleep(time.Millisecond) {
			conn, err = tls.Dial("tcp", rankZero, &tls.Config{InsecureSkipVerify: true})
		}
		return conn, false, nil
	}
	public, private, _ := ed25519.GenerateKey(nil)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		return nil, true, err
	}
	listener, err := tls.Listen("tcp", rankZero, &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}})
	if err != nil {
		return nil, true, err
	}
	defer listener.Close()
	conn, err = listener.Accept()
	return conn, true, err
}
