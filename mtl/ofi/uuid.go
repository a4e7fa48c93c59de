//go:build ofi && linux

package ofi

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"strings"

	"github.com/volley/volley/cgo/dl"
)

// A uuid is the key that Omni-Path's providers put on a job's packets. Endpoints talk only if theirs are equal.
type uuid struct{ variable, value string }

// uuids has this OS process's, by provider. configure fills it, since libfabric reads the variables once.
var uuids map[string]uuid

// jobUUIDs returns those that are set in the environment, or else ones made from the job's number, which is no secret.
func jobUUIDs(job uint64) map[string]uuid {
	sum := sha256.Sum256(fmt.Appendf(nil, "volley job %016x", job))
	inherit := func(variable, own string) uuid { return uuid{variable, cmp.Or(os.Getenv(variable), own)} }
	return map[string]uuid{
		"psm2": inherit("FI_PSM2_UUID", fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])),
		"opx":  inherit("FI_OPX_UUID", hex.EncodeToString(sum[:16])),
	}
}

func setUUIDs(job uint64) {
	uuids = jobUUIDs(job)
	for _, u := range uuids {
		dl.Setenv(u.variable, u.value)
	}
}

// fingerprint is a word by which peers compare their UUIDs. It is empty for the zero uuid.
func (u uuid) fingerprint() string {
	if u.value == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(strings.ToLower(u.value)))
	return hex.EncodeToString(sum[:8])
}

// ChildEnviron implements mtl.Inheritor: a spawned job needs its parent's UUID.
func (t *transport) ChildEnviron() []string {
	if t.uuid.value == "" {
		return nil
	}
	return []string{t.uuid.variable + "=" + t.uuid.value}
}
