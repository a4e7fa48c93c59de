// Package plain makes text from users and peers safe to show.
package plain

import (
	"strings"
	"unicode"
)

// Text replaces each character that a terminal would obey, or that cannot be drawn, with a question mark.
func Text(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text)
}
