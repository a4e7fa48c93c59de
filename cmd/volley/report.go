package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/volley/volley/cmd/volley/internal/heatmap"
	"github.com/volley/volley/internal/observe/prof"
	"github.com/volley/volley/internal/param"
)

const reportUsage = `usage: volley report [flags] FILE...

Adds up the .prof files that ranks write with the parameter monitor_file, or with Open MPI's monitoring.

  --format FORMAT   table (the busiest pairs), csv (a matrix), svg or png (a heat map);
                    by default the extension of -o, or else table
  -o FILE           where to write, in place of standard output
  --by MEASURE      bytes (default) or messages
  --traffic KIND    all (default), user, collective or one-sided
  --top N           how many pairs the table lists (default 20)

Examples:
  volley run -n 8 --param monitor_file=run ./app
  volley report run.*.prof
  volley report --by messages -o traffic.svg run.*.prof
`

// A reportRequest is a checked command line.
type reportRequest struct {
	files          []string
	format, output string
	measure        prof.Measure
	traffic        string
	top            int
}

var (
	parseReportFormat = param.Choice("table", "csv", "svg", "png")
	trafficKinds      = map[string]prof.Kind{"all": prof.All, "user": prof.User, "collective": prof.Collective, "one-sided": prof.OneSided}
)

func reportCommand(args []string) int {
	request, err := parseReport(args)
	if err != nil {
		return explain("report", reportUsage, err)
	}
	return exitStatus("report", request.run())
}

func parseReport(args []string) (reportRequest, error) {
	r := reportRequest{measure: prof.Bytes, traffic: "all", top: 20}
	flags := newFlags()
	flags.Func("format", "", param.Into(&r.format, parseReportFormat))
	flags.StringVar(&r.output, "o", "", "")
	flags.Func("by", "", param.Into(&r.measure, param.Choice(prof.Bytes, prof.Messages)))
	flags.Func("traffic", "", param.Into(&r.traffic, param.Choice("all", "user", "collective", "one-sided")))
	flags.Func("top", "", param.Into(&r.top, param.Int(1, math.MaxInt32)))
	var err error
	r.files, err = parseMixed(flags, args)
	if err != nil {
		return r, err
	}
	extension := extensionOf(r.output)
	implied, err := parseReportFormat(extension)
	switch {
	case r.files == nil:
		return r, errors.New("name the .prof files to read")
	case extension == "prof": // as after "-o run.*.prof"
		return r, fmt.Errorf("-o would overwrite %q, which is named like an input", r.output)
	case r.format == "png" && r.output == "":
		return r, errors.New("a PNG needs -o and a file")
	case r.format == "" && err != nil && extension != "" && extension != "txt":
		return r, fmt.Errorf("cannot tell the format from %q: end it in .txt, .csv, .svg or .png, or give --format", r.output)
	}
	r.format = cmp.Or(r.format, implied, "table")
	return r, nil
}

// run writes the output file only once the whole report has been made.
func (r reportRequest) run() error {
	var totals prof.Totals
	for _, path := range r.files {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		err = totals.Read(path, file, trafficKinds[r.traffic])
		file.Close()
		if err != nil {
			return err
		}
	}
	if r.output == "" {
		return r.write(os.Stdout, &totals)
	}
	var report bytes.Buffer
	if err := r.write(&report, &totals); err != nil {
		return err
	}
	return os.WriteFile(r.output, report.Bytes(), 0o666)
}

func (r reportRequest) write(w io.Writer, totals *prof.Totals) error {
	switch r.format {
	case "table":
		return totals.WriteTable(w, r.measure, r.top)
	case "csv":
		return totals.WriteMatrix(w, r.measure)
	}
	return heatmap.Write(w, r.format, totals, r.measure, fmt.Sprintf("%d ranks, %s traffic", totals.Ranks(), r.traffic))
}
