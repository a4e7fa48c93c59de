// Package dynamic_test tests spawning and connecting with real processes.
package dynamic_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testbed"
)

func TestMain(m *testing.M) {
	programs := harness.Programs{"exit": func([]string) error { return errors.New("no Init here") }}
	for name, work := range map[string]func(*volley.Process, []string) error{
		"grow": grow, "join": join, "describe": describe, "several": several, "misspawn": misspawn, "many": many, "echo": echo,
		"serve": serve, "call": call, "recover": recoverTwice, "leave": leave, "outlive": outlive, "watch": watch, "hang": hang,
		"keep": keep, "stay": stay, "revoke": revoke, "greet": greet,
	} {
		programs[name] = func(args []string) error {
			return ranks.InJob(func(p *volley.Process) error { return work(p, args) })
		}
	}
	testbed.Parallel(4)
	harness.Main(m, programs)
}

// forever is the context of ranks, which the harness's watchdog ends from outside.
var forever = context.Background()

func command(n int, program string, args ...string) volley.Command {
	line := harness.Program(program, args...)
	return volley.Command{Path: line[0], Args: line[1:], N: n}
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// exercise has every member talk to every other, and checks that all agree on the ranks.
func exercise(c *volley.Comm) error {
	self := c.Group().Name(c.Rank())
	names := make([]volley.Name, c.Size())
	if err := volley.Alltoall(forever, c, slices.Repeat([]volley.Name{self}, c.Size()), names); err != nil {
		return err
	}
	for rank, name := range names {
		if name != c.Group().Name(rank) {
			return fmt.Errorf("rank %d is %v here, but calls itself %v", rank, c.Group().Name(rank), name)
		}
	}
	ones := slices.Repeat([]int{1}, 50_000)
	if err := volley.Allreduce(forever, c, ones, ones, volley.Sum); err != nil || ones[49_999] != c.Size() {
		return errors.Join(errors.New("no sum"), err)
	}
	return nil
}

// grow spawns one process at a time, on each host in turn, until there are five. Arguments: hosts.
func grow(p *volley.Process, hosts []string) error { return growFrom(p, p.World(), hosts) }

func join(p *volley.Process, hosts []string) error {
	c, err := p.Parent().Merge(forever, false)
	if err != nil {
		return err
	}
	if err := p.Parent().Free(); err != nil || p.Parent() != nil {
		return errors.Join(errors.New("the parent is still there"), err)
	}
	return growFrom(p, c, hosts)
}

func growFrom(p *volley.Process, c *volley.Comm, hosts []string) error {
	for c.Size() < 5 {
		for range c.Rank() { // so that no two have made as many
			if _, err := p.Self().Dup(forever); err != nil {
				return err
			}
		}
		child := command(1, "join", hosts...)
		if len(hosts) > 0 {
			child.Hosts = []string{hosts[c.Size()%len(hosts)]}
		}
		inter, err := c.Spawn(forever, c.Size()/2, child)
		if err != nil {
			return err
		}
		if c, err = inter.Merge(forever, false); err != nil {
			return err
		}
	}
	if err := exercise(c); err != nil {
		return err
	}
	return printPaths(c)
}

func printPaths(c *volley.Comm) error {
	self, err := c.Peer(c.Rank())
	for rank := 0; rank < c.Size() && err == nil; rank++ {
		var peer volley.Peer
		peer, err = c.Peer(rank)
		if rank != c.Rank() {
			fmt.Println("same host", peer.Host == self.Host, peer.Transports)
		}
	}
	return err
}

func several(p *volley.Process, args []string) error {
	first, second := command(2, "describe", "a b", "'c'"), command(1, "describe")
	first.Env, second.Dir = []string{"FLAVOUR=sour"}, args[0]
	var commands []volley.Command
	if root := p.World().Size() - 1; p.World().Rank() == root {
		commands = []volley.Command{first, second}
	}
	inter, err := p.World().Spawn(forever, p.World().Size()-1, commands...)
	if err != nil {
		return err
	}
	return inter.Disconnect(forever)
}

func describe(p *volley.Process, args []string) error {
	dir, _ := os.Getwd()
	fmt.Printf("%d of %d, %d parents, %q, %q, in a temporary folder: %v\n",
		p.World().Rank(), p.World().Size(), p.Parent().RemoteGroup().Size(), args, os.Getenv("FLAVOUR"), strings.Contains(dir, "TestSeveral"))
	return errors.Join(exercise(p.World()), p.Parent().Disconnect(forever))
}

// misspawn prints how spawns fail, and then that one works.
func misspawn(p *volley.Process, _ []string) error {
	bystander := command(1, "echo")
	cases := map[string][]volley.Command{
		"none":    nil,
		"missing": {bystander, {Path: "/no/such/program", N: 1}},
		"no rank": {command(0, "echo")},
		"no dir":  {{Path: bystander.Path, Args: bystander.Args, N: 1, Dir: "/no/such/dir"}},
		"dies":    {bystander, command(1, "exit")},
		"quits":   {{Path: "/bin/sh", Args: []string{"-c", "exit 0"}, N: 1}},
	}
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		_, err := p.World().Spawn(forever, 0, cases[name]...)
		fmt.Printf("%s: invalid %v, failed %v\n", name, errors.Is(err, volley.ErrInvalid), errors.Is(err, volley.ErrProcFailed))
	}
	if err := spawnEcho(p.World()); err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(forever, 200*time.Millisecond)
	defer cancel()
	_, err := p.World().Spawn(brief, 0, volley.Command{Path: "/bin/sh", Args: []string{"-c", "sleep 1000"}, N: 1})
	fmt.Println("silent: ended", errors.Is(err, context.DeadlineExceeded) || errors.Is(err, volley.ErrAbandoned))
	return nil
}

func spawnEcho(c *volley.Comm) error {
	inter, err := c.Spawn(forever, 0, command(1, "echo"))
	if err != nil {
		return err
	}
	if _, err := inter.Sendrecv(forever, 0, 0, nil, 0, 0, nil); err != nil {
		return err
	}
	return inter.Disconnect(forever)
}

func echo(p *volley.Process, _ []string) error {
	for rank := range p.Parent().RemoteGroup().Size() {
		if _, err := p.Parent().Sendrecv(forever, rank, 0, nil, rank, 0, nil); err != nil {
			return err
		}
	}
	return p.Parent().Disconnect(forever)
}

// many spawns from several goroutines at once, again and again, and checks that it keeps no descriptor.
func many(p *volley.Process, _ []string) error {
	descriptors := func() int {
		entries, _ := os.ReadDir("/dev/fd")
		return len(entries)
	}
	if err := spawnEcho(p.Self()); err != nil {
		return err
	}
	before, errs := descriptors(), make([]error, 4)
	var spawners sync.WaitGroup
	for i := range errs {
		c, err := p.Self().Dup(forever)
		if err != nil {
			return err
		}
		spawners.Go(func() { errs[i] = errors.Join(spawnEcho(c), spawnEcho(c), spawnEcho(c)) })
	}
	spawners.Wait()
	for descriptors() > before {
		time.Sleep(time.Millisecond)
	}
	return errors.Join(errs...)
}

// serve prints its port's address, and serves callers until one of the given size has come.
func serve(p *volley.Process, args []string) error {
	port, err := openPort(p)
	if err != nil {
		return err
	}
	for {
		inter, err := p.World().Accept(forever, 0, port)
		if err != nil {
			return err
		}
		if err := visit(inter, false); err != nil || inter.RemoteGroup().Size() == number(args[0]) {
			return err
		}
	}
}

// openPort has rank 0 open one, and print its address.
func openPort(p *volley.Process) (*volley.Port, error) {
	if p.World().Rank() != 0 {
		return nil, nil
	}
	port, err := p.OpenPort()
	if err == nil {
		fmt.Println(port.Address())
	}
	return port, err
}

func visit(inter *volley.Comm, high bool) error {
	c, err := inter.Merge(forever, high)
	if err != nil {
		return err
	}
	if err := exercise(c); err != nil {
		return err
	}
	if high {
		err = printPaths(c)
	}
	return errors.Join(err, c.Disconnect(forever), inter.Disconnect(forever))
}

// call connects to $ADDRESS. With an argument, it sends itself that signal while it waits its turn.
func call(p *volley.Process, args []string) error {
	if len(args) > 0 {
		time.AfterFunc(200*time.Millisecond, func() { _ = syscall.Kill(os.Getpid(), syscall.Signal(number(args[0]))) })
	}
	inter, err := p.World().Connect(forever, 0, os.Getenv("ADDRESS"))
	if err != nil {
		return err
	}
	return visit(inter, true)
}

func die() error {
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

// recoverTwice loses rank 1, whom nobody has contacted, and replaces it. Then rank 0 dies in an agreement.
func recoverTwice(p *volley.Process, _ []string) error {
	inter := p.Parent()
	if inter == nil {
		world := p.World()
		if world.Rank() == 1 {
			return die()
		}
		if _, err := world.Recv(forever, volley.AnySource, 0, nil); !errors.Is(err, volley.ErrProcFailed) && !errors.Is(err, volley.ErrRevoked) {
			return errors.Join(errors.New("the wildcard reports no failure"), err)
		}
		world.Revoke()
		survivors, err := world.Shrink(forever)
		if err != nil {
			return err
		}
		if inter, err = survivors.Spawn(forever, 0, command(1, "recover")); err != nil {
			return err
		}
	}
	c, err := inter.Merge(forever, p.Parent() != nil)
	if err != nil {
		return err
	}
	if _, err := c.Agree(forever, 0); err != nil && !errors.Is(err, volley.ErrProcFailed) { // all have merged
		return err
	}
	if c.Rank() == 0 {
		ended, cancel := context.WithCancel(forever)
		cancel()
		_, _ = c.Agree(ended, 0b011)
		return die()
	}
	flags, agreeErr := c.Agree(forever, 0b110)
	for c.Size() > 4 {
		if c, err = c.Shrink(forever); err != nil {
			return err
		}
	}
	fmt.Println(flags, agreeErr != nil, c.Size(), c.Group().Name(0).Rank)
	return exercise(c)
}

// leave spawns a job, disconnects from it, and dies.
func leave(p *volley.Process, _ []string) error {
	inter, err := p.World().Spawn(forever, 0, command(2, "outlive", strconv.Itoa(os.Getpid())))
	if err != nil {
		return err
	}
	if err := inter.Disconnect(forever); err != nil {
		return err
	}
	return die()
}

func outlive(p *volley.Process, args []string) error {
	if err := p.Parent().Disconnect(forever); err != nil {
		return err
	}
	for syscall.Kill(number(args[0]), 0) == nil {
		time.Sleep(time.Millisecond)
	}
	time.Sleep(300 * time.Millisecond)
	if err := exercise(p.World()); err != nil {
		return err
	}
	fmt.Println("still here")
	return nil
}

// watch spawns a job of one that stops, and so has nobody of its own to miss it.
func watch(p *volley.Process, _ []string) error {
	inter, err := p.World().Spawn(forever, 0, command(1, "hang"))
	if err != nil {
		return err
	}
	_, err = inter.Recv(forever, volley.AnySource, 0, nil)
	fmt.Println("failed", errors.Is(err, volley.ErrProcFailed), inter.Failed().Equal(inter.RemoteGroup()))
	return nil
}

func hang(*volley.Process, []string) error {
	_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	select {}
}
