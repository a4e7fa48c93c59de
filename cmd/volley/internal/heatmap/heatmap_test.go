package heatmap

import (
	"bytes"
	"encoding/xml"
	"image/color"
	"image/png"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/observe/prof"
)

func totalsOf(t *testing.T, lines ...string) *prof.Totals {
	var totals prof.Totals
	require.NoError(t, totals.Read("f", strings.NewReader(strings.Join(lines, "\n")), prof.All))
	return &totals
}

func TestSendersAreRowsAndMoreIsDarker(t *testing.T) {
	totals := totalsOf(t, "E 0 1 1000000 bytes 1 msgs sent", "E 1 0 1000 bytes 1 msgs sent", "E 1 1 1 bytes 1 msgs sent")
	var file bytes.Buffer
	require.NoError(t, Write(&file, "png", totals, prof.Bytes, "two"))
	picture, err := png.Decode(&file)
	require.NoError(t, err)
	size := picture.Bounds().Size()
	lightness := func(from, to int) uint8 {
		return color.GrayModel.Convert(picture.At(size.X*(3+4*to)/10, size.Y*(3+4*from)/10)).(color.Gray).Y
	}
	assert.IsIncreasing(t, []uint8{lightness(0, 1), lightness(1, 0), lightness(1, 1), lightness(0, 0), 0xff})
}

func TestHugeJobIsDrawnInBlocks(t *testing.T) {
	totals := totalsOf(t, "E 0 1048575 18446744073709551610 bytes 1 msgs sent", "E 1 2 2 bytes 1 msgs sent", "E 8191 0 3 bytes 1 msgs sent")
	assert.Equal(t, map[prof.Pair]uint64{{}: 5, {To: 1<<20 - 8192}: 18446744073709551610}, newGrid(totals, prof.Bytes).cells)
	var file bytes.Buffer
	require.NoError(t, Write(&file, "svg", totals, prof.Bytes, "a & b"))
	var svg struct {
		Texts []string `xml:"g>text"`
	}
	require.NoError(t, xml.Unmarshal(file.Bytes(), &svg))
	assert.Subset(t, svg.Texts, []string{"a & b, summed over blocks of 8192 ranks", "receiver", "1", "10k", "100E"})
}

func TestOneValueAndNone(t *testing.T) {
	totals := totalsOf(t, "E 0 0 0 bytes 1 msgs sent")
	assert.NoError(t, Write(io.Discard, "svg", totals, prof.Messages, ""))
	assert.EqualError(t, Write(io.Discard, "svg", totals, prof.Bytes, ""), "there are no bytes to draw")
}

func TestLinksWithoutAnyFigureStillShowTheirMarks(t *testing.T) {
	hosts := slices.Repeat([]string{"</text>\x00"}, 300)
	var file bytes.Buffer
	require.NoError(t, WriteLinks(&file, "svg", hosts, []Link{{From: 299, To: 1, Mark: "U"}}, "title", "U unreachable"))
	var svg struct {
		Texts []string `xml:"g>text"`
	}
	require.NoError(t, xml.Unmarshal(file.Bytes(), &svg))
	assert.Subset(t, svg.Texts, []string{"</text>?", "U", "U unreachable"})
}
