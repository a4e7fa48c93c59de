package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/volley/volley/bench/check"
	"github.com/volley/volley/cmd/volley/internal/heatmap"
	"github.com/volley/volley/internal/sys"
)

const standardOutput = "-"

// checkOutputs are the files that the check writes. One that is empty is not wanted.
type checkOutputs struct{ json, heatmap string }

func (o checkOutputs) checkNames() error {
	switch format := extensionOf(o.heatmap); {
	case o.heatmap == "":
	case format != "svg" && format != "png":
		return fmt.Errorf("--heatmap %q: the name must end in .svg or .png", o.heatmap)
	case filepath.Clean(o.heatmap) == filepath.Clean(o.json):
		return errors.New("--json and --heatmap name the same file")
	}
	return nil
}

func (o checkOutputs) checkWritable() error {
	for _, path := range []string{o.json, o.heatmap} {
		if path == "" || path == standardOutput {
			continue
		}
		if err := mayWriteFile(path); err != nil {
			return fmt.Errorf("cannot write %q: %w", path, err)
		}
	}
	return nil
}

// mayWriteFile leaves a file that exists as it is, and makes none.
func mayWriteFile(path string) error {
	info, err := os.Stat(path)
	switch dir, _ := filepath.Split(path); {
	case errors.Is(err, fs.ErrNotExist):
		return sys.MayWrite(dir + ".")
	case err != nil:
		return errors.Unwrap(err) // without the path
	case info.IsDir():
		return errors.New("it is a directory")
	}
	return sys.MayWrite(path)
}

// write goes on after an error, so that one full disk does not lose the rest.
func (o checkOutputs) write(report *check.Report) error {
	picture := writeWhole(o.heatmap, func(w io.Writer) error { return drawCheck(w, extensionOf(o.heatmap), report) })
	if o.json == standardOutput {
		return errors.Join(picture, report.WriteJSON(os.Stdout))
	}
	return errors.Join(picture, writeWhole(o.json, report.WriteJSON), report.WriteTable(os.Stdout))
}

// writeWhole writes a file, if path names one, only once all its content has been made.
func writeWhole(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return os.WriteFile(path, content.Bytes(), 0o666)
}

var verdictMarks = map[check.Verdict]string{
	check.Slow: "S", check.Fallback: "F", check.Wrong: "W", check.Unreachable: "U",
	check.Broken: "B", check.Hung: "H", check.Failed: "X", check.Untested: "?",
}

// drawCheck leaves out the speed within a host, unless there is only one, since that would stretch the scale.
func drawCheck(w io.Writer, format string, report *check.Report) error {
	var hosts, legend []string
	for _, h := range report.Hosts {
		hosts = append(hosts, h.Name)
	}
	var links []heatmap.Link
	for _, p := range report.Pairs {
		mark := verdictMarks[p.Verdict]
		if entry := mark + " " + string(p.Verdict); mark != "" && !slices.Contains(legend, entry) {
			legend = append(legend, entry)
		}
		for side, end := range p.Ends {
			link := heatmap.Link{From: end.Host, To: p.Ends[1-side].Host, Mark: mark}
			if !p.Local() || len(hosts) == 1 {
				link.BytesPerSecond = uint64(end.Bandwidth * 1e6)
			}
			links = append(links, link)
		}
	}
	return heatmap.WriteLinks(w, format, hosts, links, report.Summary(), strings.Join(legend, ",  "))
}
