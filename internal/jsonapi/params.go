package jsonapi

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/fault"
)

// Params reads a query string. The first bad value is kept in Err, so that a
// caller reads all it wants and checks once.
type Params struct {
	url.Values
	Err error
}

// ParseParams begins to read a query string.
func ParseParams(rawQuery string) *Params {
	values, err := url.ParseQuery(rawQuery)
	p := &Params{Values: values}
	if err != nil {
		// Going on without the bad part would run a command with an argument missing.
		p.Fail("the query string is malformed: %v", err)
	}
	return p
}

// Fail keeps a complaint, unless there is an earlier one.
func (p *Params) Fail(format string, args ...any) {
	if p.Err == nil {
		p.Err = fault.New(fault.Invalid, format, args...)
	}
}

// Flag reads true or false.
func (p *Params) Flag(name string, fallback bool) bool {
	text := p.Get(name)
	if text == "" {
		return fallback
	}
	v, err := strconv.ParseBool(text)
	if err != nil {
		p.Fail("%s must be true or false, not %.50q", name, text)
	}
	return v
}

// Count reads an integer from 0 to limit. It is 0 if absent.
func (p *Params) Count(name string, limit int64) int64 {
	text := p.Get(name)
	if text == "" {
		return 0
	}
	v, err := strconv.ParseInt(text, 10, 64)
	if err != nil || v < 0 || v > limit {
		p.Fail("%s must be a whole number from 0 to %d, not %.50q", name, limit, text)
		return 0
	}
	return v
}

// Duration reads one that is not negative.
func (p *Params) Duration(name string, fallback time.Duration) time.Duration {
	text := p.Get(name)
	if text == "" {
		return fallback
	}
	v, err := time.ParseDuration(text)
	if err != nil || v < 0 {
		p.Fail("%s must be a duration such as 10s or 1m30s, not %.50q", name, text)
		return 0
	}
	return v
}

// List reads values that are repeated, or have commas between.
func (p *Params) List(name string) []string {
	return strings.FieldsFunc(strings.Join(p.Values[name], ","), func(r rune) bool { return r == ',' })
}

// Choice reads one of some words. It is the first if absent.
func (p *Params) Choice(name string, words ...string) string {
	text := p.Get(name)
	if text == "" {
		return words[0]
	} else if !slices.Contains(words, text) {
		p.Fail("%s must be one of %q, not %.50q", name, words, text)
	}
	return text
}
