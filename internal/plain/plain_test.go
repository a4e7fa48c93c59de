package plain

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
)

func TestOnlyControlsAreReplaced(t *testing.T) {
	const text = "\x1b[2Jdéjà\u00a0vu\r\n\t日本\a\u009b\u202e\x9b"
	assert.Equal(t, "?[2Jdéjà\u00a0vu???日本???\ufffd", Text(text))
	assert.Equal(t, "?[2Jdéjà\u00a0vu?\n\t日本???\ufffd", Lines(text))
}

func FuzzText(f *testing.F) {
	f.Add("\x1b]0;title\a\xc2\n")
	f.Fuzz(func(t *testing.T, text string) {
		assert.True(t, utf8.ValidString(Lines(text)))
		assert.False(t, strings.ContainsFunc(Text(text), unicode.IsControl))
		assert.Equal(t, Text(text), Text(Lines(text)))
	})
}
