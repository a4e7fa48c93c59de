//go:build !linux

package pmi

import "io"

// Only Linux has sealed files, so elsewhere there is no table.

func (*Server) passTable() {}

func (*table) receiveFrom(conn io.Reader) io.Reader { return conn }

func unmapTable([]byte) {}
