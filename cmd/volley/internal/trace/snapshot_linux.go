//go:build amd64 || arm64

package trace

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// idleRival stands for a CPU that ran nothing while a thread waited for it.
const idleRival = "an idle CPU (waking up, or a CPU quota)"

// The values of enum holder_kind.
const (
	holderProcess = iota
	holderKernel
	holderIdle
)

// A snapshot is a copy of the eBPF maps, which bpf/maps.h describes.
type snapshot struct {
	accounts map[uint32]bpfAccount
	delays   map[bpfRivalry]bpfDelay
	calls    map[bpfCall]uint64
}

func readSnapshot(objects *bpfObjects) (snap snapshot, err error) {
	err = errors.Join(readMap(objects.Accounts, &snap.accounts), readMap(objects.Delays, &snap.delays), readMap(objects.Calls, &snap.calls))
	return snap, err
}

func readMap[K comparable, V any](from *ebpf.Map, to *map[K]V) error {
	var key K
	var value V
	*to = map[K]V{}
	entries := from.Iterate()
	for entries.Next(&key, &value) {
		(*to)[key] = value
	}
	return entries.Err()
}

func (snap snapshot) report(targets []Target, launched bool) (r Report) {
	numbers := slices.Sorted(maps.Keys(snap.accounts)) // so parents come first
	owners := map[uint32]*Subject{}
	var subjects []*Subject
	for i, number := range snap.find(targets, numbers, launched) {
		if number == 0 {
			r.Gaps = append(r.Gaps, targets[i].Name+" was not seen")
			continue
		}
		account := snap.accounts[number]
		owners[number] = &Subject{
			Name: targets[i].Name, PID: int(account.Pid), Program: unix.ByteSliceToString(account.Name[:]),
			Rivals: map[string]Delay{}, Syscalls: map[string]uint64{},
		}
		subjects = append(subjects, owners[number])
	}
	for _, number := range numbers {
		if owners[number] == nil {
			owners[number] = owners[snap.accounts[number].Parent]
		}
		if s := owners[number]; s != nil {
			s.add(snap.accounts[number])
		}
	}
	for call, count := range snap.calls {
		if s := owners[call.Account]; s != nil {
			s.Syscalls[syscallName(call.Number)] += count
		}
	}
	for rivalry, delay := range snap.delays {
		if s := owners[rivalry.Account]; s != nil {
			rival := describe(rivalry, s, owners[rivalry.Holder.Account])
			sum := s.Rivals[rival]
			s.Rivals[rival] = Delay{sum.Time + time.Duration(delay.Time), sum.Preemptions + delay.Preemptions}
		}
	}
	for _, s := range subjects {
		r.Subjects = append(r.Subjects, *s)
	}
	return r
}

// find returns the number of each target's first account, or zero. For a rank, that is the account of the last program
// that its process ran. Targets with the same pid must be in the order in which they started.
func (snap snapshot) find(targets []Target, numbers []uint32, launched bool) (found []uint32) {
	type member struct{ root, ownPID uint32 }
	roots, rootOf, latest := map[int][]uint32{}, map[uint32]uint32{}, map[member]uint32{}
	for _, number := range numbers {
		account := snap.accounts[number]
		rootOf[number] = rootOf[account.Parent]
		if account.Parent == 0 {
			rootOf[number] = number
			roots[int(account.Pid)] = append(roots[int(account.Pid)], number)
		}
		latest[member{rootOf[number], account.OwnPid}] = number
	}
	for _, target := range targets {
		var number uint32
		if queue := roots[target.PID]; len(queue) > 0 {
			number, roots[target.PID] = queue[0], queue[1:]
		}
		if inner := latest[member{number, uint32(target.InnerPID)}]; inner != 0 {
			number = inner
		} else if launched {
			number = latest[member{number, uint32(target.PID)}]
		}
		found = append(found, number)
	}
	return found
}

func (s *Subject) add(a bpfAccount) {
	s.Ran += time.Duration(a.Usage.Ran)
	s.Waited += time.Duration(a.Waited)
	s.LongestWait = max(s.LongestWait, time.Duration(a.LongestWait))
	for i, count := range a.Waits {
		s.Waits[i] += count
	}
	s.Preemptions += a.Preemptions
	s.Yields += a.Yields
	s.Migrations += a.Usage.Migrations
	s.Faults += a.Usage.MinorFaults + a.Usage.MajorFaults
	s.MajorFaults += a.Usage.MajorFaults
	s.Retransmits += a.Retransmits
}

// describe names the holder of a CPU that victim waited for. owner is nil unless the holder is in the report too.
func describe(rivalry bpfRivalry, victim, owner *Subject) string {
	holder := rivalry.Holder
	name := unix.ByteSliceToString(holder.Name[:])
	switch {
	case holder.Kind == holderIdle:
		return idleRival
	case holder.Kind == holderKernel:
		return fmt.Sprintf("%q (kernel)", name)
	case owner == victim:
		return "its own threads"
	case owner != nil:
		return owner.Name
	case holder.Pid == 0:
		return fmt.Sprintf("%q (another pid namespace)", name)
	}
	return fmt.Sprintf("%q (pid %d)", name, holder.Pid)
}

func syscallName(number uint32) string {
	if int(number) < len(syscallNames) && syscallNames[number] != "" {
		return syscallNames[number]
	}
	return fmt.Sprint("syscall_", int32(number))
}
