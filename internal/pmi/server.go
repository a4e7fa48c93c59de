package pmi

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
)

// The server's limits. Lengths count C's terminating zero.
const (
	storeNameMax = 256
	keyMax       = 64
	valueMax     = 1024
	putsPerRank  = 1024
)

const barrierOut = "cmd=barrier_out rc=0"

// A Fault is something that a rank did, after which its job cannot go on.
type Fault struct {
	Rank   int
	Status int    // for the job to exit with
	What   string // completes a sentence that starts "rank 3 "
	Absent bool   // the rank has only left a barrier unfinished; its exit status may say more
	Exit   bool   // it is how the rank's process ended
}

// A Share is the part of a job that one server serves.
type Share struct {
	Store    string
	Size     int         // of the whole job
	Programs map[int]int // the number of the program that each of these ranks runs
}

// A Server serves the ranks of one job on one host. It is safe for concurrent use.
type Server struct {
	store  string
	size   int
	uplink Uplink
	report func(Fault)

	mu      sync.Mutex
	values  map[string]string // those put here
	members map[int]*member
	waiting []io.Writer // the ranks in the barrier
}

type member struct {
	program                      int
	puts                         int
	fresh                        map[string]string // put since the last barrier
	joined, finalized, inBarrier bool
	gone                         bool
	notes                        io.Writer // nil unless the rank takes them

	posted atomic.Pointer[chan struct{}] // closed when the last note from Post has been written
}

// NewServer returns a server for a whole job on one host, whose rank i runs program programs[i].
// It calls report, which must not block or call the server, at least once for a job with a fault.
func NewServer(store string, programs []int, report func(Fault)) *Server {
	share := Share{Store: store, Size: len(programs), Programs: maps.Collect(slices.All(programs))}
	return share.NewServer(NewExchange(make([]int, len(programs)), report), report)
}

// NewServer returns a server for the share. It calls report, which must not block, when a rank
// aborts or breaks the protocol.
func (share Share) NewServer(uplink Uplink, report func(Fault)) *Server {
	s := &Server{
		store: share.Store, size: share.Size, uplink: uplink, report: report,
		values: map[string]string{}, members: map[int]*member{},
	}
	for rank, program := range share.Programs {
		s.members[rank] = &member{program: program, fresh: map[string]string{}}
	}
	return s
}

// Serve answers a rank until it hangs up, aborts or breaks the protocol. A rank that has aborted
// waits a while for the caller to hang up, and then exits.
func (s *Server) Serve(rank int, conn io.ReadWriter) (aborted bool) {
	var getting sync.WaitGroup // a get may wait for another host, and notes and an abort must not wait with it
	defer getting.Wait()
	defer s.Leave(rank)
	requests := newReader(conn)
	for {
		request, err := requests.nextSkippingNotes(func(note Note) { s.handleNote(rank, conn, note) })
		if errors.Is(err, errMalformed) {
			s.report(Fault{Rank: rank, Status: 1, What: "sent a " + err.Error()})
		}
		if err != nil {
			return false
		}
		aborted = request["cmd"] == "abort"
		if !aborted {
			getting.Wait()
		}
		reply, to, fault := s.handle(rank, conn, request)
		if fault != nil {
			s.report(*fault)
			return aborted
		}
		switch request["cmd"] {
		case "get":
			getting.Go(func() { writeReply(to, reply+s.get(request)) })
		case "barrier_in":
			s.release(to)
		default:
			writeReply(to, reply)
		}
	}
}

func writeReply(ranks []io.Writer, reply string) {
	for _, w := range ranks {
		_, _ = io.WriteString(w, reply+"\n") // if the connection has ended, its Serve finds out
	}
}

// Release ends the barrier, which every rank of the job has entered.
func (s *Server) Release() {
	s.mu.Lock()
	released := s.endBarrier()
	s.mu.Unlock()
	s.release(released)
}

func (s *Server) release(ranks []io.Writer) {
	if ranks != nil {
		s.passTable()
		writeReply(ranks, barrierOut)
	}
}

// Leave records that a rank has ended. It reports whether the rank joined and never finalized.
func (s *Server) Leave(rank int) (unfinished bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leave(rank)
	return s.members[rank].joined && !s.members[rank].finalized
}

func (s *Server) leave(rank int) {
	if m := s.members[rank]; !m.gone {
		m.gone = true
		s.uplink.Leave(rank, m.joined)
	}
}

// handle returns the reply to a request and who gets it, or else the fault that the request is.
func (s *Server) handle(rank int, conn io.Writer, request message) (reply string, to []io.Writer, fault *Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.members[rank]
	fail := func(status int, format string, args ...any) (string, []io.Writer, *Fault) { //nolint:unparam // handle returns its results
		return "", nil, &Fault{Rank: rank, Status: status, What: fmt.Sprintf(format, args...)}
	}
	switch command := request["cmd"]; {
	case command == "abort":
		code, _ := strconv.Atoi(request["exitcode"]) // it is an abort whatever the code
		return fail(ExitStatus(code), "aborted the job with status %d", ExitStatus(code))
	case command == "init":
		reply = "cmd=response_to_init pmi_version=1 pmi_subversion=1 " + m.join(request["pmi_version"])
	case !m.joined || m.finalized || m.inBarrier:
		return fail(1, "sent the PMI command %.40q out of turn", command)
	case command == "barrier_in":
		return barrierOut, s.enterBarrier(rank, conn), nil
	case command == "finalize":
		m.finalized = true
		if listener, ok := s.uplink.(Listener); ok {
			listener.Closed(rank)
		}
		s.leave(rank)
		reply = "cmd=finalize_ack rc=0"
	case command == "get_maxes":
		reply = fmt.Sprintf("cmd=maxes rc=0 kvsname_max=%d keylen_max=%d vallen_max=%d", storeNameMax, keyMax, valueMax)
	case command == "get_appnum":
		reply = fmt.Sprintf("cmd=appnum rc=0 appnum=%d", m.program)
	case command == "get_universe_size":
		reply = fmt.Sprintf("cmd=universe_size rc=0 size=%d", s.size)
	case command == "get_my_kvsname":
		reply = "cmd=my_kvsname rc=0 kvsname=" + s.store
	case command == "put":
		reply = "cmd=put_result " + s.put(m, request)
	case command == "get":
		reply = "cmd=get_result "
	default:
		return fail(1, "sent the PMI command %.40q, which volley does not serve", command)
	}
	return reply, []io.Writer{conn}, nil
}

func (m *member) join(version string) (result string) {
	switch {
	case version != "1":
		return "rc=-1 msg=only_version_1_is_served"
	case m.joined:
		return "rc=-1 msg=another_process_has_taken_this_rank"
	}
	m.joined = true
	return "rc=0"
}

// enterBarrier returns the ranks to release, which is all or none.
func (s *Server) enterBarrier(rank int, conn io.Writer) (released []io.Writer) {
	m := s.members[rank]
	puts := m.fresh
	m.inBarrier, m.fresh = true, map[string]string{}
	s.waiting = append(s.waiting, conn)
	if !s.uplink.Enter(rank, puts) {
		return nil
	}
	return s.endBarrier()
}

func (s *Server) endBarrier() (released []io.Writer) {
	for _, m := range s.members {
		m.inBarrier = false
	}
	released, s.waiting = s.waiting, nil
	return released
}

func (s *Server) put(m *member, request message) (result string) {
	key, value := request["key"], request["value"]
	switch {
	case request["kvsname"] != s.store:
		return "rc=-1 msg=no_such_store"
	case key == "" || len(key) >= keyMax || len(value) >= valueMax:
		return "rc=-1 msg=bad_length"
	case m.puts == putsPerRank:
		return "rc=-1 msg=too_many_keys"
	}
	m.puts++
	s.values[key], m.fresh[key] = value, value
	return "rc=0 msg=success"
}

func (s *Server) get(request message) (result string) {
	key := request["key"]
	s.mu.Lock()
	value, found := s.values[key]
	s.mu.Unlock()
	if !found && len(key) < keyMax {
		value, found = s.uplink.Fetch(key)
	}
	if !found || request["kvsname"] != s.store {
		return "rc=-1 msg=no_such_key"
	}
	return "rc=0 msg=success value=" + value
}
