package cli

import (
	"errors"
	"fmt"
	"strings"
)

// splitWords splits a line by the quoting rules of a POSIX shell, and expands nothing.
// What would make a shell run or redirect something is refused, so that it is not
// taken for an argument. The libraries for this drop or rewrite a backslash in
// double quotes, which spoils patterns and scripts.
func splitWords(line string) (words []string, _ error) {
	const quoteTwice = "ssh joins its arguments, so quote twice, as in: ssh roost@HOST \"exec web --shell 'ls | wc -l'\""
	var word []byte // nil between words
	var quote byte
	line = strings.TrimLeft(line, " \t\r\n")
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case quote != 0 && c == quote:
			quote = 0
		case c == '\\' && i+1 < len(line) && (quote == 0 || quote == '"' && strings.IndexByte("$`\"\\\n", line[i+1]) >= 0):
			if i++; line[i] != '\n' {
				word = append(word, line[i])
			}
		case quote != 0:
			word = append(word, c)
		case c == '\'' || c == '"':
			if quote = c; word == nil {
				word = []byte{}
			}
		case c == ' ' || c == '\t' || (c == '\r' || c == '\n') && strings.TrimSpace(line[i:]) == "":
			if word != nil {
				words, word = append(words, string(word)), nil
			}
		case strings.IndexByte("|&;<>()`\n", c) >= 0:
			return nil, fmt.Errorf("there is no shell here, so %q has to be in quotes; %s", c, quoteTwice)
		case strings.HasPrefix(line[i:], "$'"):
			return nil, errors.New("quotes like $'…' are not understood here; use plain ones, which may hold line breaks")
		default:
			word = append(word, c)
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf("the quote %c is not closed; %s", quote, quoteTwice)
	}
	if word != nil {
		words = append(words, string(word))
	}
	return words, nil
}
