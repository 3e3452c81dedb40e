package console

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/docker/go-units"

	"github.com/roostvm/roost/internal/fault"
)

// maxSize is far above any real disk, and far below where a float overflows.
const maxSize = 1 << 60

// form reads what was typed. An empty field gives the zero value, and err is the first
// mistake. label is how a field is called on the page.
type form struct {
	values url.Values
	err    error
}

// form has the fields of a request's body and of its query.
func (r request) form() *form {
	f := &form{}
	if err := r.ParseForm(); err != nil {
		f.err = fault.New(fault.Invalid, "the form is too large or cannot be read; load the page again")
	}
	f.values = r.Form
	return f
}

func (f *form) fail(format string, args ...any) {
	f.err = cmp.Or(f.err, fault.New(fault.Invalid, format, args...))
}

func (f *form) text(name string) string { return strings.TrimSpace(f.values.Get(name)) }

func (f *form) checked(name string) bool { return f.values.Has(name) }

// words splits a field at commas and white space.
func (f *form) words(name string) []string {
	return strings.FieldsFunc(f.text(name), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func (f *form) count(name, label string) int {
	n, err := strconv.ParseUint(cmp.Or(f.text(name), "0"), 10, 31)
	if err != nil || n == 0 && f.text(name) != "" {
		f.fail("%s must be a whole number, 1 or more", label)
	}
	return int(n)
}

func (f *form) size(name, label string) int64 {
	if f.text(name) == "" {
		return 0
	}
	bytes, err := units.RAMInBytes(f.text(name))
	if err != nil || bytes <= 0 || bytes > maxSize {
		f.fail("%s must be a size such as 512M, 2G or 1.5GiB", label)
	}
	return bytes
}

func (f *form) duration(name, label string) time.Duration {
	d, err := time.ParseDuration(cmp.Or(f.text(name), "0"))
	if err != nil || d <= 0 && f.text(name) != "" {
		f.fail("%s must be a duration such as 30m or 24h", label)
	}
	return d
}
