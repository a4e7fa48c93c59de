package pmi

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func FuzzNotes(f *testing.F) {
	f.Add(0, "accuse", "")
	f.Add(7, "a,b", strings.Repeat("x y,=%\n\xff", 1000))
	f.Add(-1, "", "cmd=volley_more text=1,a\ncmd=volley_note text=%z\n")
	f.Fuzz(func(t *testing.T, topic int, verb, word string) {
		_, _ = newReader(strings.NewReader(word)).nextSkippingNotes(func(Note) {})

		var wire bytes.Buffer
		sent := Note{topic, verb, []string{word, ""}}
		require.NoError(t, sent.write(&wire))
		wire.WriteString("cmd=finalize\n")
		var heard []Note
		next, err := newReader(&wire).nextSkippingNotes(func(n Note) { heard = append(heard, n) })
		require.NoError(t, err)
		assert.Equal(t, "finalize", next["cmd"])
		assert.Equal(t, []Note{sent}, heard)
	})
}

func TestNotesHaveALimit(t *testing.T) {
	require.ErrorContains(t, Note{Words: []string{strings.Repeat("x", MaxNote)}}.write(io.Discard), "the limit is")
	endless := strings.Repeat("cmd="+moreCommand+" text="+strings.Repeat("x", noteChunk)+"\n", MaxNote/noteChunk+1)
	_, err := newReader(strings.NewReader(endless)).nextSkippingNotes(nil)
	require.ErrorIs(t, err, errMalformed)
}
