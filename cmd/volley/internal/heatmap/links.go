package heatmap

import (
	"cmp"
	"fmt"
	"image/color"
	"io"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/volley/volley/internal/observe/prof"
	"github.com/volley/volley/internal/plain"
)

const (
	mostNames   = 64 // along a side
	longestName = 20
)

// A Link is one direction between two hosts, which are given by their indexes.
type Link struct {
	From, To       int
	BytesPerSecond uint64 // 0 if it is not known
	Mark           string // a letter for a fault, or empty
}

// WriteLinks draws the bandwidth from each host to each other. A cell with several links shows the slowest. legend
// explains the marks.
func WriteLinks(w io.Writer, format string, hosts []string, links []Link, title, legend string) error {
	g := emptyGrid(len(hosts))
	m := marks{g, map[prof.Pair]string{}}
	for _, l := range links {
		cell := g.cellOf(prof.Pair{From: l.From, To: l.To})
		if l.BytesPerSecond > 0 {
			g.cells[cell] = min(cmp.Or(g.cells[cell], math.MaxUint64), l.BytesPerSecond)
		}
		if l.Mark != "" {
			m.letters[cell] = l.Mark
		}
	}
	p := g.plot(title)
	p.Add(m)
	if legend != "" {
		p.X.Label.Text += "\n" + legend
	}
	var ticks plot.ConstantTicks
	for host := 0; host < len(hosts); host += (len(hosts) + mostNames - 1) / mostNames {
		ticks = append(ticks, plot.Tick{Value: float64(host), Label: fmt.Sprintf("%.*s", longestName, plain.Text(hosts[host]))})
	}
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Tick.Marker, axis.Tick.Label.Font.Size = ticks, min(axis.Tick.Label.Font.Size, 0.7*height/vg.Length(len(ticks)))
	}
	p.X.Tick.Label.Rotation, p.X.Tick.Label.XAlign, p.X.Tick.Label.YAlign = math.Pi/2, text.XRight, text.YCenter
	return g.write(w, format, p, "bytes/s")
}

// marks are a plot.Plotter, which draws each letter on a colour that the grid does not have.
type marks struct {
	grid    *grid
	letters map[prof.Pair]string
}

// Plot implements plot.Plotter.
func (m marks) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	block := float64(m.grid.block)
	radius := min(0.45*min(x(block)-x(0), y(0)-y(block)), 10)
	style := p.Title.TextStyle
	style.Font.Size, style.XAlign, style.YAlign = 1.6*radius, text.XCenter, text.YCenter
	byRow := func(a, b prof.Pair) int { return cmp.Or(a.From-b.From, a.To-b.To) }
	for _, cell := range slices.SortedFunc(maps.Keys(m.letters), byRow) {
		centre := vg.Point{X: x(float64(cell.To) + (block-1)/2), Y: y(float64(cell.From) + (block-1)/2)}
		c.DrawGlyph(draw.GlyphStyle{Color: color.NRGBA{0x4d, 0xe1, 0xff, 0xff}, Radius: radius, Shape: draw.CircleGlyph{}}, centre)
		c.FillText(style, centre, m.letters[cell])
	}
}
