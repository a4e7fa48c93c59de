package load

import "time"

// A Schedule says when calls are due. Calls are evenly spaced from time 0, and the processes that share them take turns.
type Schedule struct {
	Rate          int // calls a second, of all processes together; 0 for a closed loop
	Duration      time.Duration
	Share, Shares int // this process's place, from 0, and the number of processes
}

// due returns the time of this process's call k, which counts from 0.
func (s Schedule) due(k int) time.Duration { return s.timeOf(k*s.Shares + s.Share) }

// timeOf returns the time of call n among those of all processes.
func (s Schedule) timeOf(n int) time.Duration {
	return time.Duration(n/s.Rate)*time.Second + time.Duration(n%s.Rate)*time.Second/time.Duration(s.Rate)
}

// allBefore returns how many calls of all processes are due before t, which must not be negative.
func (s Schedule) allBefore(t time.Duration) int {
	return int(t/time.Second)*s.Rate + int((t%time.Second*time.Duration(s.Rate)+time.Second-1)/time.Second)
}

// before returns how many of those are this process's.
func (s Schedule) before(t time.Duration) int {
	return (s.allBefore(t) - s.Share + s.Shares - 1) / s.Shares
}

// span returns the Duration, rounded up to whole intervals between calls.
func (s Schedule) span() time.Duration { return s.timeOf(s.allBefore(s.Duration)) }
