package oob

import (
	"sync"
	"time"

	"github.com/volley/volley/btl"
)

// A Checker is the one timer that serves all of a transport's HostWatches. The library's lock guards it.
type Checker struct {
	host    btl.Host
	check   func() (again bool)
	timer   *time.Timer // nil while there is nothing to check
	running sync.WaitGroup
}

// NewChecker returns one that calls check with the lock held, in each CheckPeriod from a Start until that returns false.
func NewChecker(host btl.Host, check func() (again bool)) *Checker {
	return &Checker{host: host, check: check}
}

// Start is called with the lock held.
func (c *Checker) Start() {
	if c.timer != nil {
		return
	}
	c.running.Add(1)
	c.timer = time.AfterFunc(CheckPeriod(c.host.Timeout), func() {
		defer c.running.Done()
		c.host.Do(func() {
			c.timer = nil
			if c.check() {
				c.Start()
			}
		})
	})
}

// Stop is called without the lock, when there is nothing left to check.
func (c *Checker) Stop() {
	c.host.Do(func() {
		if c.timer != nil && c.timer.Stop() {
			c.running.Done()
		}
	})
	c.running.Wait()
}
