package ranks

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/launch/spawn"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/modex"
)

// Script joins its job with only a modex, and follows the steps in args. They are about its last spawn.
//
//	ft, dir=D, env=V, hosts=H    set up the next spawn
//	spawn=N,WORD...              N ranks of a command; "@name" is one of the harness's programs
//	crowd=N,WORD...              the same ten times at once, each until it is lost
//	lost, kill, release          print the job's loss, or call the method
//	job, accuse                  print this job's number, or read one and accuse its rank 0
//	pause                        wait for a byte of input, or its end
//	abort, die, exit=N, sleep    end otherwise than by Close
func Script(args []string) error {
	m, err := modex.Detect(forever)
	if err != nil {
		return err
	}
	if err := m.Fence(forever); err != nil {
		return err
	}
	s := script{modex: m}
	for _, step := range args {
		verb, argument, _ := strings.Cut(step, "=")
		if err := s.follow(verb, argument); err != nil {
			fmt.Println("error:", err)
			break
		}
	}
	return m.Close()
}

type script struct {
	modex   modex.Modex
	ft      bool
	command spawn.Command
	job     spawn.Job
}

func (s *script) follow(verb, argument string) (err error) {
	switch verb {
	case "ft":
		s.ft = true
	case "dir":
		s.command.Dir = argument
	case "env":
		s.command.Env = append(s.command.Env, argument)
	case "hosts":
		s.command.Hosts = []string{argument}
	case "spawn":
		s.job, err = s.spawn(argument)
	case "crowd":
		return s.crowd(argument)
	case "lost":
		<-s.job.Lost()
		fmt.Println("lost:", s.job.Err())
	case "kill":
		s.job.Kill()
		fmt.Println("killed")
	case "release":
		s.job.Release()
	case "accuse":
		var job uint64
		if _, err := fmt.Scan(&job); err != nil {
			return err
		}
		return s.modex.(modex.Enforcer).ReportFailure(forever, modex.Name{Job: job}, "it is late")
	case "job":
		fmt.Println("job", s.modex.Self().Job)
	case "pause":
		fmt.Println("paused")
		_, _ = os.Stdin.Read(make([]byte, 1))
	case "abort":
		s.modex.Abort(7, "enough")
	case "die":
		return unix.Kill(os.Getpid(), unix.SIGKILL)
	case "exit":
		status, _ := strconv.Atoi(argument)
		os.Exit(status)
	case "sleep":
		fmt.Println("pid", os.Getpid())
		time.Sleep(time.Hour)
	default:
		return errors.New("no such step: " + verb)
	}
	return err
}

func (s *script) spawn(argument string) (spawn.Job, error) {
	c, words := s.command, strings.Split(argument, ",")
	c.N, _ = strconv.Atoi(words[0])
	if name, ours := strings.CutPrefix(words[1], "@"); ours {
		words = append(words[:1:1], harness.Program(name, words[2:]...)...)
	}
	c.Path, c.Args = words[1], words[2:]
	return spawn.For(s.modex).Spawn(forever, spawn.Request{Commands: []spawn.Command{c}, Env: []string{"SHARED=all"}, FT: s.ft})
}

func (s *script) crowd(argument string) error {
	errs := make([]error, 10)
	var spawners sync.WaitGroup
	for i := range errs {
		spawners.Go(func() {
			var job spawn.Job
			job, errs[i] = s.spawn(argument)
			if errs[i] == nil {
				<-job.Lost()
				job.Kill()
			}
		})
	}
	spawners.Wait()
	return errors.Join(errs...)
}

// Orphan joins its job, and only once the file in args exists does it first speak to a sibling.
func Orphan(args []string) error {
	p, err := volley.Init(forever)
	if err != nil {
		return err
	}
	fmt.Println("pid", os.Getpid())
	for _, err := os.Stat(args[0]); err != nil; _, err = os.Stat(args[0]) {
		time.Sleep(time.Millisecond)
	}
	if len(args) > 1 && p.World().Rank() == 0 {
		p.Abort(7, "enough")
	} else if len(args) > 1 {
		time.Sleep(time.Hour)
	}
	if err := errors.Join(p.World().Barrier(forever), p.Close()); err != nil {
		return err
	}
	fmt.Println("closed")
	return nil
}
