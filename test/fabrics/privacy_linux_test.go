package fabrics_test

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/internal/testing/cable"
	"github.com/volley/volley/internal/testing/fabrics"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

// The rows run one at a time, since each records the whole namespace.
func TestMessagesAreOnTheCableAndSecretsAreNot(t *testing.T) {
	for _, row := range fabrics.Built {
		if !strings.HasSuffix(row.Name, "-tcp") {
			continue
		}
		t.Run(row.Name, func(t *testing.T) {
			if devices, _ := net.Interfaces(); len(devices) != 1 {
				testenv.Missing(t, "this test records packets, so it needs the namespace that test/fabrics/loopback makes")
			}
			meeting := cable.Meeting{
				Ranks: 3, Rendezvous: [2]string{testenv.ReserveAddress(t), testenv.ReserveAddress(t)},
				Command: func(_ int, command []string) []string { return command },
				Env:     testenv.Params("mtl="+row.MTL+" "+row.Params, func(name, value string) string { return "VOLLEY_" + strings.ToUpper(name) + "=" + value }),
			}
			assert.True(t, meeting.Overhear(t, cable.NewTap(t, "/proc/self/ns/net")))
		})
	}
}

func TestEncryptOnKeepsMessagesFromAnotherHost(t *testing.T) {
	onRows(t, fabrics.Built, func(t *testing.T, flags []string) {
		strict := harness.Shell(`[ $PMI_RANK = 0 ] && export VOLLEY_ENCRYPT=on; exec "$0" "$@"`, harness.Program("ring")...)
		harness.Start(t, harness.Job(2, strict, flags...)).Wait().OK(t)
		apart := append([]string{testenv.Command(t, "unshare"), "--uts"}, harness.Shell(`hostname h$PMI_RANK; exec "$0" "$@"`, strict...)...)
		assert.Contains(t, harness.Start(t, harness.Job(2, apart, flags...)).Wait().Stderr, "pml cm: it cannot be encrypted")
	})
}
