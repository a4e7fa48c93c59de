// Package actors runs the servers and clients of package service as real processes, which a test directs. It needs Linux.
//
// Every call has a number and checked contents. A ledger in shared memory says where it ran and how it ended, even after a kill.
//
//	s := actors.NewStage(t)
//	server, client := s.Start(), s.Start()
//	server.Serve(s.Path())
//	client.Dial(s.Path())
//	client.Call(actors.Spec{}).AnsweredBy(server)
//
// A server may Offer a topic. Its messages have numbers and checksums, and every Subscription checks each that it reads.
//
// The test binary must have Act among its programs, as "actor".
package actors
