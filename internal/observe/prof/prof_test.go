package prof

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/core"
)

// sample is what Open MPI 4.1.4 wrote for rank 0 of test/observe/testdata/traffic.c.
func sample(t testing.TB) string {
	text, err := os.ReadFile("testdata/openmpi.0.prof")
	require.NoError(t, err)
	return string(text)
}

func read(t *testing.T, text string, kinds Kind) *Totals {
	t.Helper()
	var totals Totals
	require.NoError(t, totals.Read("f", strings.NewReader(text), kinds))
	return &totals
}

func TestReadOpenMPIsFile(t *testing.T) {
	assert.Equal(t, map[Pair]Count{{0, 0}: {3217785, 9}, {0, 1}: {1033, 6}, {0, 2}: {3, 3}}, read(t, sample(t), User).pairs)
	assert.Equal(t, map[Pair]Count{{0, 1}: {100, 1}, {0, 2}: {100, 1}}, read(t, sample(t), Collective).pairs)
	all := read(t, sample(t)+sample(t), All)
	assert.Equal(t, Count{2 * 1133, 2 * 7}, all.pairs[Pair{0, 1}], "C lines repeat what I lines say")
	assert.Equal(t, 4, all.Ranks())
}

func TestFetchedDataFlowsToTheWriter(t *testing.T) {
	totals := read(t, "S 0 1 10 bytes 2 msgs sent\nR 0 1 500 bytes 1 msgs sent\n", OneSided)
	assert.Equal(t, map[Pair]Count{{0, 1}: {10, 2}, {1, 0}: {500, 1}}, totals.pairs)
}

func TestUntidyFilesReadTheSame(t *testing.T) {
	clean := sample(t)
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"blank lines":      strings.ReplaceAll(clean, "\n", "\n \t\n\n"),
		"spaces":           strings.ReplaceAll(clean, "\t", "   "),
		"comments":         "# a run\n" + strings.ReplaceAll(clean, "sent\n", "sent # so\n"),
		"lower case":       strings.ToLower(clean),
		"upper case":       strings.ToUpper(clean),
		"byte order mark":  "\ufeff" + clean,
		"no final newline": strings.TrimSpace(clean),
	} {
		assert.Equal(t, read(t, clean, All), read(t, text, All), name)
	}
}

func TestDamageIsNamedWithItsLine(t *testing.T) {
	const good = "E 0 1 5 bytes 1 msgs sent"
	for text, want := range map[string]string{
		"":                                    "f:1: the file holds no monitoring output",
		"# notes\n\n":                         "f:2: the file holds no monitoring output",
		"# POINT TO POINT\n" + good:           "f:2: the counts stop before",
		"# POINT TO POINT\n# POINT TO POINT":  "f:2: the counts stop before",
		good + "\n\n\x1b[2J 1":                `f:3: want a line of monitoring output, which starts with E, I, S, R, C, D, O2A, A2O or A2A, not "\x1b[2J"`,
		"E 0 2000000000 5 bytes 1 msgs sent":  `f:1: want the peer's rank, from 0 to 1048575, not "2000000000"`,
		"O2A -1 5 bytes 1 msgs sent":          `f:1: want the sender's rank, from 0 to 1048575, not "-1"`,
		"E 0 1 5,000 bytes 1 msgs sent":       `f:1: want a number of bytes, from 0 to 18446744073709551615, not "5,000"`,
		"E 0 1 5 kB 1 msgs sent":              `f:1: want "bytes", not "kB"`,
		"E 0 1 5 bytes":                       "f:1: want a number of messages, not the end of the line",
		"# a run\r" + good:                    "f:1: want lines that end in LF or CRLF",
		"D MPI_COMM_WO":                       `f:1: want "procs:"`,
		good + " 1,2":                         `f:1: want 66 counts of sizes between commas, not "2"`,
		good + " " + strings.Repeat("0,", 65): "f:1: want a count of sizes",
		"C 0 1 5 bytes 1 msgs sent more":      `f:1: want the end of the line, not "more"`,
		good + "\nE 1 0 18446744073709551615 bytes 1 msgs sent": "f:2: the counts add up to more than 64 bits hold",
	} {
		assert.ErrorContains(t, new(Totals).Read("f", strings.NewReader(text), All), want)
	}
}

type endless struct{}

func (endless) Read(b []byte) (int, error) { return len(b), nil }

func TestEndlessLineIsRefused(t *testing.T) {
	assert.EqualError(t, new(Totals).Read("f", endless{}, All), "f:1: the line is longer than the limit of 8 MiB")
}

func TestFormat(t *testing.T) {
	self, stranger := core.Name{Job: 1, Rank: 2}, core.Name{Job: 9, Rank: 3}
	three, ten := core.Name{Job: 1, Rank: 3}, core.Name{Job: 1, Rank: 10}
	one := core.Traffic{Messages: 1, Bytes: 1, Sizes: []uint64{0, 1}}
	text := string(Format(self,
		map[core.Name]core.Traffic{ten: one, stranger: one, self: {}},
		map[core.Name]core.Traffic{ten: one, three: one}))
	zeros := strings.Repeat(",0", 64)
	assert.Equal(t, "# POINT TO POINT\n"+
		"E\t2\t10\t1 bytes\t1 msgs sent\t0,2"+zeros+"\n"+
		"I\t2\t3\t1 bytes\t1 msgs sent\t0,1"+zeros+"\n"+
		"I\t2\t10\t1 bytes\t1 msgs sent\n"+
		"# OSC\n# COLLECTIVES\n"+
		"# to 0000000000000009.3 of another job: 1 user messages, 1 bytes\n", text)
	assert.Equal(t, map[Pair]Count{{2, 10}: {2, 2}, {2, 3}: {1, 1}}, read(t, text, All).pairs)
	assert.Zero(t, read(t, string(Format(self, nil, nil)), All).Ranks())
}

func TestTableAndMatrix(t *testing.T) {
	totals := read(t, "E 0 1 300 bytes 1 msgs sent\nE 2 0 90 bytes 9 msgs sent\nI 2 0 10 bytes 1 msgs sent", All)
	var out strings.Builder
	require.NoError(t, totals.WriteTable(&out, Bytes, 20))
	require.NoError(t, totals.WriteTable(&out, Messages, 1))
	require.NoError(t, totals.WriteMatrix(&out, Bytes))
	assert.Equal(t, `  from  to  bytes  messages  mean size  share of bytes
     0   1    300         1        300           75.0%
     2   0    100        10         10           25.0%
2 of 2 pairs among 3 ranks; in all 400 bytes in 11 messages
  from  to  bytes  messages  mean size  share of messages
     2   0    100        10         10              90.9%
1 of 2 pairs among 3 ranks; in all 400 bytes in 11 messages
from/to,0,1,2
0,0,300,0
1,0,0,0
2,100,0,0
`, out.String())

	assert.ErrorContains(t, read(t, "E 0 8192 1 bytes 1 msgs sent", All).WriteMatrix(io.Discard, Bytes), "at most 8192 ranks, not 8193")
}

func FuzzRead(f *testing.F) {
	f.Add(sample(f))
	f.Add("r 0 1048575 1 BYTES 0 msgs sent\r\n\r\n#")
	f.Fuzz(func(t *testing.T, text string) {
		var totals Totals
		if err := totals.Read("f", strings.NewReader(text), All); err != nil {
			require.Regexp(t, `^f:[1-9]\d*: \PC+$`, err.Error())
			return
		}
		var sum Count
		for pair, count := range totals.Pairs() {
			require.Less(t, uint(pair.From), uint(totals.Ranks()))
			require.Less(t, uint(pair.To), uint(totals.Ranks()))
			sum = sum.plus(count)
		}
		require.Equal(t, totals.sum, sum)
		require.LessOrEqual(t, totals.Ranks(), MaxRanks)
		require.NoError(t, totals.WriteTable(io.Discard, Bytes, 5))
		require.Equal(t, &totals, read(t, strings.ReplaceAll(text, "\n", "\r\n\r\n"), All))
	})
}
