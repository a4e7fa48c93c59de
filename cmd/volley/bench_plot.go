package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/cmd/volley/internal/chart"
)

const plotUsage = `usage: volley bench plot -o PICTURE [flags] RUN...

Draws runs by message size, with a panel for each benchmark. A RUN is a file with the JSON or the
table of "volley bench", or with the output of the OSU Micro-Benchmarks; - is standard input.

  -o PICTURE       the file to write, whose name ends in .svg or .png
  --column NAMES   the figures to draw, such as latency,p99 (default: each run's first)
  --label TEXT     what the legend calls a RUN; give one for each (default: the file's name)
  --title TEXT     a heading for the panels
  --linear         never put the figures on a logarithmic axis

Examples:
  volley bench latency --format json > shm.json
  volley bench latency --format json --param btl=tcp > tcp.json
  volley bench plot -o latency.svg shm.json tcp.json
  mpiexec -n 2 osu_latency | volley bench plot -o both.png --label volley --label MPI shm.json -
`

// A plotRequest is a checked command line.
type plotRequest struct {
	chart.Options
	picture, format string
	paths, labels   []string
}

func plotCommand(args []string) int {
	request, err := parsePlot(args)
	if err != nil {
		return explain("bench plot", plotUsage, err)
	}
	return exitStatus("bench plot", request.draw())
}

func parsePlot(args []string) (r plotRequest, err error) {
	flags := newFlags()
	flags.StringVar(&r.picture, "o", "", "")
	flags.StringVar(&r.Title, "title", "", "")
	flags.BoolVar(&r.Linear, "linear", false, "")
	flags.Func("column", "", func(text string) error {
		r.Columns = append(r.Columns, strings.Fields(strings.ReplaceAll(text, ",", " "))...)
		return nil
	})
	flags.Func("label", "", func(text string) error {
		r.labels = append(r.labels, text)
		return nil
	})
	r.paths, err = parseMixed(flags, args)
	if err != nil {
		return r, err
	}
	r.format = extensionOf(r.picture)
	switch {
	case r.format != "svg" && r.format != "png":
		return r, errors.New("give -o and a file whose name ends in .svg or .png")
	case len(r.paths) == 0:
		return r, errors.New("a run to plot is missing")
	case r.labels != nil && len(r.labels) != len(r.paths):
		return r, fmt.Errorf("give --label once for each of the %d files, or not at all", len(r.paths))
	}
	return r, nil
}

// draw writes the picture's file only once everything else has succeeded.
func (r plotRequest) draw() error {
	var sources []chart.Source
	for i, path := range r.paths {
		runs, err := readRuns(path)
		if err != nil {
			return err
		}
		for _, run := range runs {
			if run.Failed() {
				fmt.Fprintf(os.Stderr, "volley: warning: a run in %q got wrong data\n", path)
			}
			if run.FellShort() {
				fmt.Fprintf(os.Stderr, "volley: warning: a run in %q has calls that failed, or did not achieve its rate\n", path)
			}
			sources = append(sources, chart.Source{Label: r.label(i), Run: run})
		}
	}
	drawing, err := chart.New(sources, r.Options)
	if err != nil {
		return err
	}
	var picture bytes.Buffer
	if err := drawing.Write(&picture, r.format); err != nil {
		return err
	}
	return os.WriteFile(r.picture, picture.Bytes(), 0o666)
}

// label returns the --label of run i, or else its file's base name, or the whole path if that is ambiguous.
func (r plotRequest) label(i int) string {
	if r.labels != nil {
		return r.labels[i]
	}
	bare := func(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }
	path := r.paths[i]
	if slices.ContainsFunc(r.paths, func(other string) bool { return other != path && bare(other) == bare(path) }) {
		return path
	}
	return bare(path)
}

func readRuns(path string) ([]report.Run, error) {
	if path == "-" {
		return report.Read("standard input", os.Stdin)
	}
	return readFile(path, report.Read)
}
