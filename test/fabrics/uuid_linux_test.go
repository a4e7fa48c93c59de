package fabrics_test

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/fabrics"
	"github.com/volley/volley/internal/testing/harness"
)

// family has a job spawn another, and exchange messages with it.
func family([]string) error {
	p, err := volley.Init(forever)
	if err != nil {
		return err
	}
	other := p.Parent()
	if other == nil {
		other, err = p.World().Spawn(forever, 0, volley.Command{Path: os.Args[0], Args: os.Args[1:], N: 1})
		if err != nil {
			return err
		}
	}
	return errors.Join(other.Barrier(forever), other.Disconnect(forever), p.Close())
}

var psm2Rows = slices.DeleteFunc(slices.Clone(fabrics.Built), func(r fabrics.Row) bool { return r.Name != "ofi-psm2" })

// The provider logs the UUID with which it opens each endpoint.
var loggedUUID = regexp.MustCompile(`psmx2_trx_ctxt_alloc.* uuid: (\S+)`)

func TestEachJobHasAUUIDThatItsChildrenShare(t *testing.T) {
	onRows(t, psm2Rows, func(t *testing.T, flags []string) {
		uuidOfJob := func(env ...string) string {
			job := harness.Job(2, harness.Program("family"), flags...)
			log := harness.Start(t, job, harness.Env(append(env, "FI_LOG_LEVEL=info", "FI_LOG_PROV=psm2")...)).Wait().OK(t).Stderr
			var uuids []string
			for _, match := range loggedUUID.FindAllStringSubmatch(log, -1) {
				uuids = append(uuids, match[1])
			}
			require.Len(t, uuids, 3, log)
			require.Len(t, slices.Compact(uuids), 1)
			return uuids[0]
		}
		first, second := uuidOfJob(), uuidOfJob()
		assert.NotEqual(t, first, second)
		const own = "01234567-89AB-CDEF-0123-456789ABCDEF"
		assert.Equal(t, own, uuidOfJob("FI_PSM2_UUID="+own))
	})
}

func TestAPeerWithAnotherUUIDIsRefused(t *testing.T) {
	onRows(t, psm2Rows, func(t *testing.T, flags []string) {
		apart := harness.Shell(`FI_PSM2_UUID=00000000-0000-0000-0000-00000000000$PMI_RANK exec "$0" "$@"`, harness.Program("ring")...)
		result := harness.Start(t, harness.Job(2, apart, flags...)).Wait()
		assert.NotZero(t, result.Status)
		assert.Contains(t, result.Stderr, "the same FI_PSM2_UUID")
	})
}
