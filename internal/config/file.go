package config

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// beforeValue matches each line up to its first quote.
var beforeValue = regexp.MustCompile(`(?m)^[^"'\n]+`)

// secretKey matches the key of a line that may hold a secret.
var secretKey = regexp.MustCompile(`(?i)token|database|object.store|(oidc.client.)?secret(.file)?`)

// userAndPassword matches those of a URL, whatever characters they have.
var userAndPassword = regexp.MustCompile(`://.*@`)

// readFile applies a TOML file of "key = value" lines to the settings.
func readFile(path string, all *pflag.FlagSet) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("read the config file: %w", err)
	}
	// Windows editors add a byte order mark, and some write UTF-16.
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return fmt.Errorf("%s is not text: %w", path, err)
	}
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	data = beforeValue.ReplaceAllFunc(data, func(text []byte) []byte {
		return bytes.ReplaceAll(text, []byte("\u00a0"), []byte(" ")) // pasted from a web page
	})

	var parser unstable.Parser
	parser.Reset(data)
	lines := map[string]int{}
	for parser.NextExpression() {
		entry := parser.Expression()
		keys := entry.Key()
		keys.Next()
		key, line := string(keys.Node().Data), parser.Shape(keys.Node().Raw).Start.Line
		name := strings.ToLower(strings.ReplaceAll(key, "_", "-"))
		switch setting := all.Lookup(name); {
		case entry.Kind != unstable.KeyValue || !keys.IsLast():
			err = errors.New(`the file has no sections; write each setting as: key = "value"`)
		case setting == nil || name == "config":
			err = fmt.Errorf("there is no setting %q; the settings are: %s", key, keyNames(all))
		case lines[name] != 0:
			err = fmt.Errorf("%s is already set on line %d; keep one of the two", key, lines[name])
		default:
			if err = apply(setting, entry.Value()); err != nil {
				err = fmt.Errorf("%s: %w", key, err)
			}
		}
		if err != nil {
			return fmt.Errorf("%s, line %d: %w", path, line, err)
		}
		lines[name] = line
	}
	if bad, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		return fmt.Errorf("%s, %w", path, syntaxError(data, bad))
	}
	return parser.Error()
}

func syntaxError(data []byte, bad *unstable.ParserError) error {
	// Highlight is a slice of data, or nil at its end.
	offset := max(0, min(len(data), cap(data)-cap(bad.Highlight)))
	index := bytes.Count(data[:offset], []byte("\n"))
	text := strings.TrimSpace(strings.Split(string(data), "\n")[index])
	if key := secretKey.FindString(text); key != "" {
		text = key + " = ..." // errors end up in logs
	}
	text = userAndPassword.ReplaceAllString(text, "://...@")
	return fmt.Errorf(`line %d: cannot read %#.80q (%s); write each setting as: key = "value", with straight quotes`, index+1, text, bad.Message)
}

func apply(setting *pflag.Flag, value *unstable.Node) error {
	text, err := flatten(value)
	if err != nil {
		return err
	}
	setting.Changed = true
	if err := setting.Value.Set(text); err != nil {
		return err
	}
	if setting.Value.Type() == pathKind && text != "" && !filepath.IsAbs(text) {
		return fmt.Errorf("%q would depend on where roost is run; write the whole path", text)
	}
	return nil
}

// flatten writes a value as a flag takes it: an array as a list with commas.
func flatten(value *unstable.Node) (string, error) {
	if value.Kind == unstable.InlineTable {
		return "", errors.New(`a value has no braces; write it as "value", or a list as ["one", "two"]`)
	}
	if value.Kind != unstable.Array {
		return strings.TrimSpace(string(value.Data)), nil
	}
	var items []string
	for children := value.Children(); children.Next(); {
		item, err := flatten(children.Node())
		if err != nil {
			return "", err
		}
		items = append(items, item)
	}
	return strings.Join(items, ","), nil
}

func keyNames(all *pflag.FlagSet) string {
	var names []string
	all.VisitAll(func(f *pflag.Flag) {
		if f.Name != "config" {
			names = append(names, strings.ReplaceAll(f.Name, "-", "_"))
		}
	})
	return strings.Join(names, ", ")
}
