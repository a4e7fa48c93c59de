// Package heatmap draws who sends how much to whom, or how fast. It serves the volley command alone.
package heatmap

import (
	"errors"
	"fmt"
	"image/color"
	"io"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/palette"
	"gonum.org/v1/plot/palette/moreland"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/volley/volley/internal/observe/prof"
)

const (
	mostCells     = 128 // along a side, so that each can still be seen
	width, height = 560, 480
	keyWidth      = 80
	margin        = 8
)

// Write draws a row for each sender and a column for each receiver. format is "svg" or "png".
func Write(w io.Writer, format string, totals *prof.Totals, of prof.Measure, title string) error {
	g := newGrid(totals, of)
	if len(g.cells) == 0 {
		return fmt.Errorf("there are no %s to draw", of)
	}
	if g.block > 1 {
		title += fmt.Sprintf(", summed over blocks of %d ranks", g.block)
	}
	return g.write(w, format, g.plot(title), string(of))
}

func (g *grid) write(w io.Writer, format string, matrix *plot.Plot, unit string) error {
	// Traffic spans many powers of ten, so colour follows the logarithm.
	amounts := slices.Collect(maps.Values(g.cells))
	if amounts == nil {
		amounts = []uint64{1}
	}
	least := math.Floor(math.Log10(float64(slices.Min(amounts))))
	most := max(math.Ceil(math.Log10(float64(slices.Max(amounts)))), least+1)
	ramp, rampErr := moreland.NewLuminance([]color.Color{
		color.NRGBA{0x2b, 0x10, 0x5c, 0xff}, color.NRGBA{0xc2, 0x3c, 0x5e, 0xff}, color.NRGBA{0xfb, 0xd8, 0x7a, 0xff},
	})
	canvas, canvasErr := draw.NewFormattedCanvas(width, height, format)
	if err := errors.Join(rampErr, canvasErr); err != nil {
		return err
	}
	g.colours = palette.Reverse(ramp)
	g.colours.SetMin(least)
	g.colours.SetMax(most)

	page := draw.New(canvas)
	page.FillPolygon(color.White, corners(page.Min, page.Max))
	page = draw.Crop(page, margin, -margin, margin, -margin)
	left := draw.Crop(page, 0, -keyWidth, 0, 0)
	matrix.Draw(left)
	key := matrix.DataCanvas(left)
	key.Min.X, key.Max.X = left.Max.X+2*margin, page.Max.X
	g.key(unit).Draw(key)
	_, err := canvas.WriteTo(w)
	return err
}

// A grid is the matrix in square blocks of ranks. It is a plot.Plotter.
type grid struct {
	ranks, block int
	cells        map[prof.Pair]uint64 // by a block's first ranks; none is zero
	colours      palette.ColorMap
}

func emptyGrid(ranks int) *grid {
	return &grid{ranks: ranks, block: (ranks + mostCells - 1) / mostCells, cells: map[prof.Pair]uint64{}}
}

func (g *grid) cellOf(pair prof.Pair) prof.Pair {
	return prof.Pair{From: pair.From - pair.From%g.block, To: pair.To - pair.To%g.block}
}

func newGrid(totals *prof.Totals, of prof.Measure) *grid {
	g := emptyGrid(totals.Ranks())
	for pair, count := range totals.Pairs() {
		if amount := of.Of(count); amount > 0 {
			g.cells[g.cellOf(pair)] += amount
		}
	}
	return g
}

func (g *grid) plot(title string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.Title.Padding = title, margin
	p.X.Label.Text, p.Y.Label.Text = "receiver", "sender"
	p.Y.Scale = plot.InvertedScale{Normalizer: plot.LinearScale{}}
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Min, axis.Max, axis.Padding, axis.Tick.Marker = -0.5, float64(g.ranks)-0.5, 0, g.rankTicks()
	}
	p.Add(g)
	return p
}

func (g *grid) rankTicks() (ticks plot.ConstantTicks) {
	step := 1
	for g.ranks > 16*step || g.ranks > 1000 && g.ranks > 8*step {
		step *= 2
	}
	for rank := 0; rank < g.ranks; rank += step {
		ticks = append(ticks, plot.Tick{Value: float64(rank), Label: fmt.Sprint(rank)})
	}
	return ticks
}

// Plot leaves pairs without traffic grey.
func (g *grid) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	edge := func(from, to int) vg.Point {
		return vg.Point{X: x(float64(min(to, g.ranks)) - 0.5), Y: y(float64(min(from, g.ranks)) - 0.5)}
	}
	c.FillPolygon(color.Gray{Y: 0xf2}, corners(edge(0, 0), edge(g.ranks, g.ranks)))
	for from := 0; from < g.ranks; from += g.block {
		for to := 0; to < g.ranks; to += g.block {
			if amount := g.cells[prof.Pair{From: from, To: to}]; amount > 0 {
				colour, _ := g.colours.At(math.Log10(float64(amount))) // the range holds every cell
				c.FillPolygon(colour, corners(edge(from, to), edge(from+g.block, to+g.block)))
			}
		}
	}
}

func corners(a, b vg.Point) []vg.Point { return []vg.Point{a, {X: a.X, Y: b.Y}, b, {X: b.X, Y: a.Y}} }

func (g *grid) key(unit string) *plot.Plot {
	var ticks plot.ConstantTicks
	for power := int(g.colours.Min()); power <= int(g.colours.Max()); power++ {
		label := fmt.Sprint(math.Pow10(power%3), []string{"", "k", "M", "G", "T", "P", "E"}[power/3])
		ticks = append(ticks, plot.Tick{Value: float64(power), Label: label})
	}
	p := plot.New()
	p.HideX()
	p.Y.Label.Text, p.Y.Padding, p.Y.Tick.Marker = unit, 0, ticks
	p.Add(&plotter.ColorBar{ColorMap: g.colours, Vertical: true})
	return p
}
