package core

// Services describes a process's servers and clients of package service.
type Services struct {
	Servers []ServerStats
	Clients []ClientStats
}

// ServerStats describes one server.
type ServerStats struct {
	Addresses []string
	Methods   map[string]CallStats
	Topics    map[string]TopicStats
	Clients   []ConnStats
}

// TopicStats describes one topic.
type TopicStats struct {
	Published   uint64 // messages
	Subscribers int
	PassedOver  uint64   // Reliable subscribers that had stopped reading
	HeldBackBy  []string // the addresses of those that a publisher or Shutdown waits for now
}

// ClientStats describes one client. Its Address is the one that it dials.
type ClientStats struct {
	ConnStats
	Total       CallStats
	Connections uint64 // that it has made
	Obstacle    string // why it has none now
}

// ConnStats describes a connection between a client and a server.
type ConnStats struct {
	Address        string // the other end's
	Transport      string // empty while there is no link
	Calls, Streams int    // that are in flight, and open
	Subscriptions  int
}

// CallStats counts calls.
type CallStats struct {
	Pending                  int    // that have not ended
	Calls, Failed            uint64 // that have, and those of them that had an error
	RequestBytes, ReplyBytes uint64 // of those that succeeded
}

// Count adds a call that has ended.
func (s *CallStats) Count(request, reply int, failed bool) {
	s.Pending--
	s.Calls++
	if failed {
		s.Failed++
		return
	}
	s.RequestBytes += uint64(request)
	s.ReplyBytes += uint64(reply)
}

func (s CallStats) plus(other CallStats) CallStats {
	return CallStats{0, s.Calls + other.Calls, s.Failed + other.Failed, s.RequestBytes + other.RequestBytes, s.ReplyBytes + other.ReplyBytes}
}

// CallTotals are the sums of a process's servers by method, and of its clients by address.
type CallTotals struct{ Served, Made map[string]CallStats }

// Add counts the calls of s that have ended.
func (t *CallTotals) Add(s Services) {
	if t.Served == nil {
		t.Served, t.Made = map[string]CallStats{}, map[string]CallStats{}
	}
	for _, server := range s.Servers {
		for name, calls := range server.Methods {
			t.Served[name] = t.Served[name].plus(calls)
		}
	}
	for _, client := range s.Clients {
		t.Made[client.Address] = t.Made[client.Address].plus(client.Total)
	}
}

// CallerKey is that of a net.Addr in a handler's context. It is for package volleygrpc.
type CallerKey struct{}
