package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const pathKind = "path"

// value is a pflag.Value that keeps its text once parse has accepted it.
type value[T any] struct {
	kind   string
	parse  func(string) (T, error)
	text   string
	parsed T
}

func newValue[T any](kind, initial string, parse func(string) (T, error)) *value[T] {
	v := &value[T]{kind: kind, parse: parse}
	if err := v.Set(initial); err != nil {
		panic(err) // a default is wrong
	}
	return v
}

func (v *value[T]) Type() string { return v.kind }

func (v *value[T]) String() string { return v.text }

func (v *value[T]) Set(text string) error {
	parsed, err := v.parse(text)
	if err == nil {
		v.text, v.parsed = text, parsed
	}
	return err
}

func oneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if lower := strings.ToLower(text); slices.Contains(choices, lower) {
			return lower, nil
		}
		return "", fmt.Errorf("%q is not one of: %s", text, strings.Join(choices, ", "))
	}
}

// listItems splits a list that has commas or spaces between its items.
func listItems(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// uncheckedSecret takes any text, since pflag would repeat a value that is refused, and its
// password. The check comes once the settings are resolved.
func uncheckedSecret(text string) (string, error) { return strings.TrimSpace(text), nil }

func parseImageName(text string) (string, error) {
	if text == "" || strings.ContainsFunc(text, unicode.IsSpace) {
		return "", fmt.Errorf("%q is not the name of an image, such as base or dev", text)
	}
	return text, nil
}

func parsePath(text string) (string, error) {
	switch {
	case text == "":
		return "", errors.New("the path is empty")
	case strings.HasPrefix(text, "~"):
		return "", fmt.Errorf("only a shell expands the ~ in %q; write the whole path", text)
	}
	return text, nil
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a length of time; write it like 30s, 10m or 1h30m, or 0 for never", text)
	}
	return d, nil
}

func parseListen(text string) (string, error) {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", fmt.Errorf("%q is not an address and a port; write it like %s, or :7700 for every address", text, DefaultListen)
	}
	return foldHost(text), nil
}

func parsePrefixes(text string) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for _, item := range listItems(text) {
		prefix, err := netip.ParsePrefix(item)
		if addr, notAddr := netip.ParseAddr(item); notAddr == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("%q is not an address or a range; write it like 10.1.2.3 or 10.1.0.0/16", item)
		}
		if prefix != prefix.Masked() {
			return nil, fmt.Errorf("%q could mean the range %s or the address %s; write one of those", item, prefix.Masked(), prefix.Addr())
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, nil
}
