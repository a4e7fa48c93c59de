package bench

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProgressMakesWayForOutput(t *testing.T) {
	var terminal, file strings.Builder
	display := NewDisplay(&terminal, 9)
	stdout, stderr := display.Filter(&file), display.Filter(&terminal)
	write := func(to io.Writer, text string) {
		_, err := io.WriteString(to, text)
		require.NoError(t, err)
	}
	write(stdout, "# Title\n#prog")
	write(stdout, "ress first\n1 2\n#progress second, too long\n")
	write(stderr, "warning\n")
	write(stdout, "#progress third\nunfinished")
	require.NoError(t, stdout.Close())
	assert.Equal(t, "# Title\n1 2\nunfinished", file.String())
	assert.Equal(t, "first"+eraseLine+"second, "+eraseLine+"warning\nthird"+eraseLine, terminal.String())
}
