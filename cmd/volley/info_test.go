package main

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/btl/builtin"
)

func TestInfoSaysWhyATransportIsUnavailable(t *testing.T) {
	text := describeTransports([]builtin.Report{
		{Name: "near", Exclusivity: 100, Err: errors.New("no device")},
		{Name: "far", Exclusivity: 1, Note: "loopback only"},
	})
	assert.Regexp(t, `(?m)^  near +100 +unavailable: no device$`, text)
	assert.Regexp(t, `(?m)^  far +1 +available \(loopback only\)$`, text)
}
