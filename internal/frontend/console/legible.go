package console

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// legible writes out the characters of a guest's text that would be invisible, or would
// reorder their neighbours. Those in keep stay as they are.
func legible(text string, keep ...rune) string {
	var b strings.Builder
	for _, r := range text {
		const nonJoiner, joiner = '\u200c', '\u200d' // parts of words in some scripts, and of emoji
		if unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) && r != nonJoiner && r != joiner && !slices.Contains(keep, r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
