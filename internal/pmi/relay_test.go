package pmi

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// newLoggedRelay returns a function that plays notes, each "from note", and returns those sent, each "to note".
func newLoggedRelay() (r *Relay, play func(notes ...string) []string) {
	var sent []string
	r = NewRelay(func(rank int, note Note) { sent = append(sent, fmt.Sprint(rank, " ", note.String()[2:])) })
	return r, func(notes ...string) []string {
		sent = nil
		for _, text := range notes {
			if note, ok := ParseNote("0," + text[min(2, len(text)):]); ok && text != "" {
				r.HandleNote(int(text[0]-'0'), note)
			}
		}
		return sent
	}
}

func TestRelayKeepsOneCallInFlightAndTheLatestOfEachCaller(t *testing.T) {
	r, play := newLoggedRelay()
	assert.Equal(t, []string{"1 taken"}, play("1 call,0,early"))
	assert.Equal(t, []string{"0 call,1,a", "1 taken"}, play("0 listen", "1 call,0,a"))
	assert.Equal(t, []string{"1 taken", "2 taken", "3 taken", "1 taken"}, play("1 call,0,b", "2 call,0,c", "3 call,0,d", "1 call,0,e"))
	r.Leave(2, VerbClosed)
	r.Leave(2, VerbFailed)
	assert.Equal(t, []string{"0 call,1,e", "0 call,3,d"}, play("0 taken", "0 taken", "0 taken"))
	assert.Equal(t, []string{"0 closed,2", "0 taken"}, play("0 call,2,", "2 call,0,late"))
}

// FuzzRelay checks that a rank which takes no call is sent one at most.
func FuzzRelay(f *testing.F) {
	f.Add("1 call,0,a 1 call\n2 call,0,b\n1 call,0,c\n1 call,-1,\n1 call,x,\n3 taken")
	f.Fuzz(func(t *testing.T, script string) {
		_, play := newLoggedRelay()
		play("0 listen")
		calls := 0
		for note := range strings.SplitSeq(script, "\n") {
			if !strings.HasPrefix(note, "0") {
				calls += strings.Count("\n"+strings.Join(play(note), "\n"), "\n0 call")
			}
		}
		require.LessOrEqual(t, calls, 1)
	})
}
