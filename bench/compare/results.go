package main

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/volley/volley/bench/report"
)

// saveRuns writes a file for each library, with a run for each test.
func saveRuns(dir string, g group, scores []score, started time.Time) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for _, s := range scores {
		var text bytes.Buffer
		for _, run := range s.runs(g, started) {
			if err := report.NewWriter(&text, report.JSON, run).Finish(); err != nil {
				return err
			}
		}
		if text.Len() == 0 {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, s.name+".json"), text.Bytes(), 0o666); err != nil {
			return err
		}
	}
	return nil
}

func (s score) runs(g group, started time.Time) (runs []report.Run) {
	for _, c := range g.cases {
		figure, found := s.kept(c)
		if !found {
			continue
		}
		name, row := strings.TrimSuffix(c.String(), ":0"), report.Row{Values: map[string]float64{c.column().Name: figure}}
		if c.hasSize() {
			name, row.Size = c.test, &c.n
		}
		if len(runs) == 0 || runs[len(runs)-1].Benchmark != name {
			runs = append(runs, report.Run{
				Benchmark: name, Started: started.UTC().Truncate(time.Second),
				Setting: report.Setting{
					Ranks: g.ranks, Hosts: 1, Transports: []string{g.transport}, OS: runtime.GOOS, Arch: runtime.GOARCH, CPUs: runtime.NumCPU(),
				},
				Layout: report.Layout{Columns: []report.Column{c.column()}},
			})
		}
		runs[len(runs)-1].Rows = append(runs[len(runs)-1].Rows, row)
	}
	return runs
}
