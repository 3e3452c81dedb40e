package journal

import (
	"regexp"
	"strings"
)

var firstWord = regexp.MustCompile(`^[\w./~+-]*`)

// ProgramOf returns the word that a shell line starts with, for an entry's Target. Whatever
// follows it, be that an argument or a variable's value, may be a secret.
func ProgramOf(line string) string {
	line = strings.TrimSpace(line)
	word := firstWord.FindString(line)
	if rest := line[len(word):]; rest != "" && !strings.ContainsAny(rest[:1], " \t\r\n") {
		return word + "…"
	}
	return word
}
