// Package ui has the parts that the console's pages are built from. Each takes plain
// text and escapes it. static/css styles them, and static/js acts on their data attributes.
package ui

import (
	"strings"
	"unicode"

	"github.com/docker/go-units"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Size writes bytes in powers of 1024.
func Size(bytes int64) string {
	return units.CustomSize("%.4g %s", float64(bytes), 1024, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"})
}

// Count writes a number with its thousands apart.
func Count[N int | int64](n N) string { return message.NewPrinter(language.English).Sprint(n) }

// Plural counts a noun that takes an s.
func Plural[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Sentence gives a message a capital. It leaves alone a first word that may be a name
// or a path.
func Sentence(text string) string {
	first, _, _ := strings.Cut(text, " ")
	if first == "" || strings.ContainsFunc(first, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLower(r) }) {
		return text
	}
	return strings.ToUpper(text[:1]) + text[1:]
}
