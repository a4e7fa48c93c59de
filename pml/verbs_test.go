//go:build verbs && linux && cgo

package pml_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/internal/testing/rxe"
	"github.com/volley/volley/pml"
)

func TestVerbsWinsOnlyOnAPortThatItOpens(t *testing.T) {
	port := rxe.Need(t)[0]
	pml.Offer(t, onPort(port))
	for setting, want := range map[string]string{
		"btl=verbs":                       "verbs",
		"btl=^shm":                        "verbs",
		"btl=^verbs":                      "vendor",
		"btl=^shm verbs_devices=^" + port: "vendor",
		"btl=^shm verbs_gid=192.0.2.0/24": "vendor",
		"btl=verbs pml=cm":                "vendor",
	} {
		t.Run(setting, func(t *testing.T) { assert.Contains(t, carriers(t, setting), want) })
	}
}
