// Package chart draws benchmark runs side by side.
package chart

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/plain"
)

// Limits that keep a chart readable.
const (
	maxSeries = 16 // in a panel
	maxPanels = 16
	maxPoints = 1000 // in a series
	maxText   = 60
)

// A Source is a run, and what the legend calls it.
type Source struct {
	Label string
	report.Run
}

// Options say what to draw. The zero value draws each run's main figure.
type Options struct {
	Title   string
	Columns []string
	Linear  bool // else figures that differ widely get a logarithmic axis
}

// A panel holds the figures that can share axes.
type panel struct {
	subject, unit string
	sized         bool
	series        []series
}

// A series is one column of one run.
type series struct {
	label, column string
	color, dashes int   // the indexes of its label and of its column
	repeat        int   // how many earlier series in the panel have the same label and column
	sizes         []int // nil if the run has none
	values        []float64
}

// A Chart is one panel for each benchmark and unit. A label has one colour in them all.
type Chart struct {
	Options
	panels []*panel
}

// New lays out the sources, or says why they cannot be drawn.
func New(sources []Source, options Options) (*Chart, error) {
	c := &Chart{Options: options}
	var labels, present []string
	for _, source := range sources {
		if !slices.Contains(labels, source.Label) {
			labels = append(labels, source.Label)
		}
		var names []string
		drawn := false
		for i, column := range source.Columns {
			names = append(names, column.Name)
			dashes := slices.IndexFunc(c.Columns, func(name string) bool { return strings.EqualFold(name, column.Name) })
			if dashes < 0 && (i > 0 || len(c.Columns) > 0) {
				continue
			}
			s := series{label: source.Label, column: column.Name, color: slices.Index(labels, source.Label), dashes: max(dashes, 0)}
			if err := c.add(source.Run, column.Unit, s); err != nil {
				return nil, err
			}
			drawn, present = true, append(present, strings.ToLower(column.Name))
		}
		if !drawn {
			return nil, fmt.Errorf("%q has none of the columns %q, only %.40q", source.Label, c.Columns, names)
		}
	}
	for _, name := range c.Columns {
		if !slices.Contains(present, strings.ToLower(name)) {
			return nil, fmt.Errorf("no run has the column %q", name)
		}
	}
	return c, nil
}

func (c *Chart) add(run report.Run, unit string, s series) error {
	if len(run.Rows) > maxPoints {
		return fmt.Errorf("%q has %d sizes, and the limit is %d", s.label, len(run.Rows), maxPoints)
	}
	for _, row := range run.Rows {
		s.values = append(s.values, row.Values[s.column])
		if row.Size != nil {
			s.sizes = append(s.sizes, *row.Size)
		}
	}
	subject, sized := subjectOf(run), s.sizes != nil
	i := slices.IndexFunc(c.panels, func(p *panel) bool { return p.subject == subject && p.unit == unit && p.sized == sized })
	if i < 0 {
		i, c.panels = len(c.panels), append(c.panels, &panel{subject: subject, unit: unit, sized: sized})
	}
	p := c.panels[i]
	for _, earlier := range p.series {
		if earlier.label == s.label && earlier.column == s.column {
			s.repeat++
		}
	}
	p.series = append(p.series, s)
	if len(p.series) > maxSeries || len(c.panels) > maxPanels {
		return fmt.Errorf("a plot takes %d benchmarks, and %d lines for each: give fewer runs or columns", maxPanels, maxSeries)
	}
	return nil
}

// subjects maps a table's title, OSU's or volley's, to the benchmark's name where the two differ.
var subjects = map[string]string{
	"bandwidth": "bw", "bi-directional bandwidth": "bibw", "multiple bandwidth / message rate": "mbw_mr",
	"multi": "multi_lat", "multi-threaded": "latency_mt", "broadcast": "bcast",
	"all-to-all personalized exchange": "alltoall", "topic throughput": "topic",
	"put": "put_latency", "get": "get_latency", "put bandwidth": "put_bw", "get bandwidth": "get_bw",
	"fetch_and_op": "fop_latency", "fetchadd": "fop_latency", "compare_and_swap": "cas_latency", "compareswap": "cas_latency",
}

// subjectOf returns the `volley bench` name of a run's benchmark, so that tables and JSON share a panel.
func subjectOf(run report.Run) string {
	title := strings.TrimSuffix(strings.ToLower(run.Title), " latency")
	for _, variant := range []string{"one sided ", "cuda ", "rocm ", "openacc "} {
		title = strings.TrimPrefix(title, variant)
	}
	return cmp.Or(strings.ToLower(strings.TrimSpace(run.Benchmark)), subjects[title], title, subjects[run.Columns[0].Name], run.Columns[0].Name)
}

// Write draws the chart in the format svg or png.
func (c *Chart) Write(w io.Writer, format string) error {
	const width, height = 6.5 * vg.Inch, 4.5 * vg.Inch
	const margin = 4 * vg.Millimeter
	tiles := draw.Tiles{
		Cols: min(len(c.panels), 2), Rows: (len(c.panels) + 1) / 2,
		PadTop: margin, PadBottom: margin, PadLeft: margin, PadRight: margin, PadX: 2 * margin, PadY: 2 * margin,
	}
	canvas, err := draw.NewFormattedCanvas(width*vg.Length(tiles.Cols), height*vg.Length(tiles.Rows), format)
	if err != nil {
		return err
	}
	whole := draw.New(canvas)
	whole.SetColor(background) // an SVG is otherwise transparent, and unreadable on a dark page
	whole.Fill(whole.Path())
	for i, p := range c.panels {
		drawing, err := p.plot(c.Options)
		if err != nil {
			return err
		}
		drawing.Draw(tiles.At(whole, i%2, i/2))
	}
	_, err = canvas.WriteTo(w)
	return err
}

// printable shortens text from a file or a user, and replaces the characters that cannot be drawn.
func printable(text string) string { return fmt.Sprintf("%.*s", maxText, plain.Text(text)) }
