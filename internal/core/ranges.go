package core

import (
	"iter"
	"strconv"
)

// Ranges yields each run of consecutive numbers in a rising list, as "0-3" or "7", with its length.
func Ranges(numbers []int) iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		for rest := numbers; len(rest) > 0; {
			text, run := strconv.Itoa(rest[0]), 1
			for run < len(rest) && rest[run] == rest[0]+run {
				run++
			}
			if run > 1 {
				text += "-" + strconv.Itoa(rest[run-1])
			}
			if !yield(text, run) {
				return
			}
			rest = rest[run:]
		}
	}
}
