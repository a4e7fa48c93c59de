package sys

// A TCPState is what the kernel knows of a connection's progress.
type TCPState struct {
	Acked    uint64 // bytes that the peer's host has acknowledged
	Segments uint32 // that have arrived, probes and acknowledgements included
	Backlog  bool   // there are bytes that it has not acknowledged
	Window   bool   // and it has room for some
	Probing  bool   // a keep-alive or window probe has had no answer
}
