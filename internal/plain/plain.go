// Package plain makes text from users and peers safe to show.
package plain

import (
	"strings"
	"unicode"
)

// Text replaces each character that a terminal would obey, or that cannot be drawn, with a question mark.
func Text(text string) string { return strings.Map(shown, text) }

// Lines is Text for a whole message, whose newlines and tabs it keeps.
func Lines(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' {
			return r
		}
		return shown(r)
	}, text)
}

func shown(r rune) rune {
	if unicode.IsGraphic(r) {
		return r
	}
	return '?'
}
