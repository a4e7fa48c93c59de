package chart

import (
	"cmp"
	"fmt"
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/volley/volley/bench/report"
)

var (
	background, gridColor = color.White, color.Gray{Y: 210}
	// Colour-blind readers can tell these colours apart, and the glyphs tell series apart in print.
	palette = []color.RGBA{
		{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255},
		{230, 159, 0, 255}, {86, 180, 233, 255}, {0, 0, 0, 255},
	}
	glyphs = []draw.GlyphDrawer{draw.CircleGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}, draw.RingGlyph{}, draw.SquareGlyph{}}
	dashes = [][]vg.Length{nil, {6, 3}, {1.5, 2}, {6, 2, 1.5, 2}}
)

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

// plot draws lines by message size, or bars if there is only one size.
func (p *panel) plot(options Options) (*plot.Plot, error) {
	drawing := plot.New()
	drawing.Title.Text, drawing.Title.Padding = printable(p.subject), 8
	drawing.Title.TextStyle.Font, drawing.Legend.TextStyle.Font = sans(13), sans(10)
	for _, axis := range []*plot.Axis{&drawing.X, &drawing.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font, axis.Label.Padding = sans(11), sans(10), 4
	}
	if options.Title != "" {
		drawing.Title.Text = printable(options.Title) + ": " + drawing.Title.Text
	}
	var sizes []int
	for _, s := range p.series {
		sizes = append(sizes, s.sizes...)
	}
	slices.Sort(sizes)
	sizes = slices.Compact(sizes)
	if len(sizes) > 1 {
		return drawing, p.drawLines(drawing, sizes, options.Linear)
	}
	if p.sized {
		drawing.Title.Text += ", " + report.SizeText(sizes[0])
	}
	return drawing, p.drawBars(drawing)
}

// names returns the label of the figures' axis, and a different name for each series.
func (p *panel) names() (axis string, names []string) {
	unit, column := p.unit, p.series[0].column
	if unit == "us" {
		unit = "µs"
	}
	oneColumn := !slices.ContainsFunc(p.series, func(s series) bool { return s.column != column })
	axis = unit
	if oneColumn {
		axis = fmt.Sprintf("%s (%s)", column, unit)
	}
	for _, s := range p.series {
		name := printable(s.label)
		if !oneColumn {
			name += ", " + printable(s.column)
		}
		if s.repeat > 0 {
			name += fmt.Sprintf(" (%d)", s.repeat+1)
		}
		names = append(names, name)
	}
	return printable(axis), names
}

func (p *panel) drawLines(drawing *plot.Plot, sizes []int, linear bool) error {
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = gridColor, gridColor
	drawing.Add(grid)
	axis, names := p.names()
	for i, s := range p.series {
		points := make(plotter.XYs, len(s.values))
		for i, size := range s.sizes {
			points[i] = plotter.XY{X: sizePlace(size), Y: s.values[i]}
		}
		slices.SortStableFunc(points, func(a, b plotter.XY) int { return cmp.Compare(a.X, b.X) })
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			return err
		}
		line.Color, line.Dashes, line.Width = palette[s.color%len(palette)], dashes[s.dashes%len(dashes)], 1.4
		marks.Color, marks.Shape, marks.Radius = line.Color, glyphs[(s.color+s.repeat)%len(glyphs)], 2.3
		drawing.Add(line, marks)
		drawing.Legend.Add(names[i], line, marks)
	}
	drawing.X.Label.Text, drawing.X.Tick.Marker = "message size", sizeTicks(sizes)
	drawing.Y.Label.Text = axis
	level := drawing.Y.Min > drawing.Y.Max/3
	scaleFigures(&drawing.Y, linear)

	// The legend takes a corner that the lines leave free.
	values, legend := p.series[0].values, &drawing.Legend
	legend.Top, legend.Left = !level, values[0] <= values[len(values)-1]
	legend.Padding, legend.ThumbnailWidth = 2, 28
	if legend.Left {
		legend.XOffs = 8
	}
	return nil
}

func (p *panel) drawBars(drawing *plot.Plot) error {
	axis, names := p.names()
	var figures plotter.XYLabels
	for i, s := range p.series {
		bar, err := plotter.NewBarChart(plotter.Values{s.values[0]}, min(28, 170/vg.Length(len(p.series))))
		if err != nil {
			return err
		}
		bar.Horizontal, bar.XMin, bar.Color, bar.LineStyle.Width = true, float64(len(p.series)-1-i), palette[s.color%len(palette)], 0
		drawing.Add(bar)
		figures.XYs = append(figures.XYs, plotter.XY{X: s.values[0], Y: bar.XMin})
		figures.Labels = append(figures.Labels, " "+figureText(s.values[0]))
	}
	labels, err := plotter.NewLabels(figures)
	if err != nil {
		return err
	}
	for i := range labels.TextStyle {
		labels.TextStyle[i].Font, labels.TextStyle[i].YAlign = sans(10), draw.YCenter
	}
	drawing.Add(labels)
	slices.Reverse(names)
	drawing.NominalY(names...)
	drawing.X.Label.Text, drawing.Y.Min, drawing.Y.Max = axis, -0.5, float64(len(names))-0.5
	scaleFigures(&drawing.X, true)
	return nil
}
