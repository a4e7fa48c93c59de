package prof

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strconv"
	"text/tabwriter"
)

// A Pair is a sender and a receiver.
type Pair struct{ From, To int }

// A Count is an amount of traffic.
type Count struct{ Bytes, Messages uint64 }

// A Measure is one of a Count's fields, by name.
type Measure string

// The measures.
const (
	Bytes    Measure = "bytes"
	Messages Measure = "messages"
)

// Of returns the field.
func (m Measure) Of(c Count) uint64 {
	if m == Messages {
		return c.Messages
	}
	return c.Bytes
}

// Totals is the sum of some files. It takes memory only for pairs with traffic. The zero Totals is empty.
type Totals struct {
	ranks int
	pairs map[Pair]Count
	sum   Count
}

func (t *Totals) add(pair Pair, c Count) error {
	if c == (Count{}) {
		return nil
	}
	if t.sum.Bytes+c.Bytes < c.Bytes || t.sum.Messages+c.Messages < c.Messages { // no part is more than the sum
		return errors.New("the counts add up to more than 64 bits hold")
	}
	if t.pairs == nil {
		t.pairs = map[Pair]Count{}
	}
	t.sum, t.pairs[pair] = t.sum.plus(c), t.pairs[pair].plus(c)
	return nil
}

func (c Count) plus(d Count) Count { return Count{c.Bytes + d.Bytes, c.Messages + d.Messages} }

// Ranks is one more than the highest rank that any line has named.
func (t *Totals) Ranks() int { return t.ranks }

// Pairs yields each pair that has traffic, in no order.
func (t *Totals) Pairs() iter.Seq2[Pair, Count] { return maps.All(t.pairs) }

// WriteTable writes the busiest pairs, at most top of them, and the sum of all.
func (t *Totals) WriteTable(w io.Writer, by Measure, top int) error {
	pairs := slices.SortedFunc(maps.Keys(t.pairs), func(a, b Pair) int {
		return cmp.Or(cmp.Compare(by.Of(t.pairs[b]), by.Of(t.pairs[a])), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})
	pairs = pairs[:min(top, len(pairs))]
	out := bufio.NewWriter(w)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "from\tto\tbytes\tmessages\tmean size\tshare of %s\t\n", by)
	for _, pair := range pairs {
		c := t.pairs[pair]
		share := 100 * float64(by.Of(c)) / float64(max(by.Of(t.sum), 1))
		fmt.Fprintf(table, "%d\t%d\t%d\t%d\t%d\t%.1f%%\t\n", pair.From, pair.To, c.Bytes, c.Messages, c.Bytes/max(c.Messages, 1), share)
	}
	_ = table.Flush() // out keeps the error
	fmt.Fprintf(out, "%d of %d pairs among %d ranks; in all %d bytes in %d messages\n", len(pairs), len(t.pairs), t.ranks, t.sum.Bytes, t.sum.Messages)
	return out.Flush()
}

// MaxMatrix is the most ranks in a matrix, whose zeros alone then take 128 MiB.
const MaxMatrix = 8192

// WriteMatrix writes CSV with a row for each sender and a column for each receiver, which are labelled with their ranks.
func (t *Totals) WriteMatrix(w io.Writer, of Measure) error {
	if t.ranks > MaxMatrix {
		return fmt.Errorf("a matrix takes at most %d ranks, not %d; the table and the heat map take any number", MaxMatrix, t.ranks)
	}
	out := bufio.NewWriter(w)
	line := func(label string, cell func(to int) uint64) {
		text := append(out.AvailableBuffer(), label...)
		for to := range t.ranks {
			text = strconv.AppendUint(append(text, ','), cell(to), 10)
		}
		_, _ = out.Write(append(text, '\n')) // out keeps the error
	}
	line("from/to", func(to int) uint64 { return uint64(to) })
	for from := range t.ranks {
		line(strconv.Itoa(from), func(to int) uint64 { return of.Of(t.pairs[Pair{from, to}]) })
	}
	return out.Flush()
}
