package report

import (
	"bytes"
	"regexp"
	"strings"
)

// launcherTag matches what a launcher puts before a line of a rank's output. Its groups say whose line that is.
var launcherTag = regexp.MustCompile(`^(?:` + strings.Join([]string{
	// Open MPI: an optional time, [job,rank], an optional [host:pid], and the stream.
	`[^#<]*?(\[[^][]*,\d+\])?(?:\[[^][]*:\d+\])?(<std(?:out|err|diag)>): ?`,
	// volley and Hydra: [rank] or [job:rank].
	`(\[\d+(?::\d+)?\]) ?`,
	// Slurm and Flux: "rank:". Slurm may put a component first, and PALS a host.
	` *((?:\w\S* +)?\d+):(?: |$)`,
}, "|") + `)`)

// A stream is the lines of a file that have one tag, without that.
type stream struct {
	tagged bool
	text   []byte
	lines  []int // the number that each has in the file
}

// splitStreams returns a file's streams, in the order of their first lines.
func splitStreams(data []byte) (streams []*stream) {
	byOwner, number := map[string]*stream{}, 0
	for line := range bytes.Lines(data) {
		number++
		var owner string
		if match := launcherTag.FindSubmatch(bytes.TrimRight(line, "\r\n")); match != nil {
			tag := match[0]
			owner, line = string(bytes.Join(match[1:], nil)), line[len(tag):]
			if bytes.ContainsAny(tag, "[<") { // mpirun and mpiexec tag each piece that they read, even within a line
				line = bytes.ReplaceAll(line, tag, nil)
				line = bytes.ReplaceAll(line, bytes.TrimSpace(tag), nil) // Open MPI 4's has no space, so that was the line's
			}
		}
		s := byOwner[owner]
		if s == nil {
			s = &stream{tagged: owner != ""}
			byOwner[owner], streams = s, append(streams, s)
		}
		s.text, s.lines = append(s.text, line...), append(s.lines, number)
	}
	return streams
}

// read returns the runs in s, or else an error and its line in the file.
func (s *stream) read() (runs []Run, line int, err error) {
	read := readTables
	// Another rank may log in JSON.
	if bytes.HasPrefix(bytes.TrimSpace(s.text), []byte("{")) && (!s.tagged || bytes.Contains(s.text, []byte(`"benchmark"`))) {
		read = readJSON
	}
	runs, line, err = read(s.text)
	if err != nil {
		line = s.lines[min(line, len(s.lines))-1]
	}
	return runs, line, err
}
