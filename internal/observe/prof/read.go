package prof

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

// The limits of a file.
const (
	MaxRanks = 1 << 20
	maxLine  = 8 << 20 // one line lists all the ranks of a communicator
)

// A Kind is a set of kinds of traffic.
type Kind uint8

// The kinds.
const (
	User Kind = 1 << iota
	Collective
	OneSided
	All = User | Collective | OneSided
)

// A record is one line.
type record struct {
	kind Kind // 0 if it only repeats what other lines say
	Pair
	Count
}

var errCutShort = errors.New(`the counts stop before "# COLLECTIVES": the file has been cut short`)

// Read adds the given kinds of traffic from a file. An error has name and the line, and leaves t unusable.
func (t *Totals) Read(name string, from io.Reader, kinds Kind) error {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, maxLine)
	file := fileReader{totals: t, kinds: kinds}
	number := 0
	at := func(err error) error { return fmt.Errorf("%s:%d: %w", name, max(number, 1), err) }
	for lines.Scan() {
		number++
		if err := file.readLine(lines.Text()); err != nil {
			return at(err)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		number++
		return at(fmt.Errorf("the line is longer than the limit of %d MiB", maxLine>>20))
	case err != nil:
		return at(err)
	case file.unfinished:
		return at(errCutShort)
	case !file.recognised:
		return at(errors.New("the file holds no monitoring output"))
	}
	return nil
}

// A fileReader is the state of reading one file, which may hold the output of several ranks.
type fileReader struct {
	totals                 *Totals
	kinds                  Kind
	recognised, unfinished bool
}

func (r *fileReader) readLine(line string) error {
	if strings.Contains(strings.TrimSpace(line), "\r") { // or a comment would hide the lines after it
		return errors.New("want lines that end in LF or CRLF, not in CR alone")
	}
	line, comment, _ := strings.Cut(strings.TrimPrefix(line, "\ufeff"), "#")
	line = strings.TrimSpace(line)
	if line == "" {
		return r.readComment(comment)
	}
	rec, err := parseRecord(line)
	if err != nil {
		return err
	}
	r.recognised = true
	r.totals.ranks = max(r.totals.ranks, rec.From+1, rec.To+1)
	if rec.kind&r.kinds == 0 {
		return nil
	}
	return r.totals.add(rec.Pair, rec.Count)
}

func (r *fileReader) readComment(text string) error {
	switch strings.ToUpper(strings.Join(firstFields(text, 4), " ")) {
	case "POINT TO POINT":
		if r.unfinished {
			return errCutShort
		}
		r.recognised, r.unfinished = true, true
	case "COLLECTIVES":
		r.unfinished = false
	}
	return nil
}

// firstFields returns the first fields of a line, without splitting the rest.
func firstFields(line string, most int) (fields []string) {
	for field := range strings.FieldsSeq(line) {
		fields = append(fields, field)
		if len(fields) == most {
			break
		}
	}
	return fields
}

var kindOf = map[string]Kind{"E": User, "I": Collective, "S": OneSided, "R": OneSided}

func parseRecord(line string) (rec record, err error) {
	f := fields{rest: firstFields(line, 10)}
	letter := strings.ToUpper(f.rest[0])
	switch first := f.next("a letter"); letter {
	case "D":
		if !strings.Contains(strings.ToLower(line), "procs:") {
			err = errors.New(`want "procs:" after the communicator's name`)
		}
		return record{Pair: Pair{-1, -1}}, err
	case "O2A", "A2O", "A2A":
		rec.From = f.rank("the sender's rank")
	case "E", "I", "S", "R", "C":
		rec.From, rec.To = f.rank("the sender's rank"), f.rank("the peer's rank")
	default:
		return rec, fmt.Errorf("want a line of monitoring output, which starts with E, I, S, R, C, D, O2A, A2O or A2A, not %.20q", first)
	}
	rec.kind = kindOf[letter]
	rec.Bytes = f.count("a number of bytes", "bytes")
	rec.Messages = f.count("a number of messages", "msgs", "sent")
	if len(f.rest) > 0 && rec.kind&(User|Collective) != 0 {
		f.sizes()
	}
	if len(f.rest) > 0 {
		f.refuse("the end of the line", f.rest[0])
	}
	if letter == "R" { // the data flowed towards the rank that wrote the line
		rec.From, rec.To = rec.To, rec.From
	}
	return rec, f.err
}

// fields are those of a line that are yet to be read. The first error sticks.
type fields struct {
	rest []string
	err  error
}

func (f *fields) refuse(want, got string) {
	if f.err == nil {
		f.err = fmt.Errorf("want %s, not %.40q", want, got)
	}
}

func (f *fields) next(want string) (field string) {
	if len(f.rest) > 0 {
		field, f.rest = f.rest[0], f.rest[1:]
	} else if f.err == nil {
		f.err = fmt.Errorf("want %s, not the end of the line", want)
	}
	return field
}

func (f *fields) number(want, text string, most uint64) uint64 {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil || n > most {
		f.refuse(fmt.Sprintf("%s, from 0 to %d", want, most), text)
	}
	return n
}

func (f *fields) rank(want string) int { return int(f.number(want, f.next(want), MaxRanks-1)) }

func (f *fields) count(want string, units ...string) uint64 {
	n := f.number(want, f.next(want), math.MaxUint64)
	for _, unit := range units {
		quoted := `"` + unit + `"`
		if word := f.next(quoted); !strings.EqualFold(word, unit) {
			f.refuse(quoted, word)
		}
	}
	return n
}

func (f *fields) sizes() {
	text := f.next("sizes")
	if count := strings.Count(text, ",") + 1; count != sizeClasses {
		f.refuse(fmt.Sprintf("%d counts of sizes between commas", sizeClasses), strconv.Itoa(count))
		return
	}
	for size := range strings.SplitSeq(text, ",") {
		f.number("a count of sizes", size, math.MaxUint64)
	}
}
