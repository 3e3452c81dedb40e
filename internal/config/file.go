package config

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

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
			if err = setting.Value.Set(flatten(entry.Value())); err != nil {
				err = fmt.Errorf("%s: %w", key, err)
			}
		}
		if err != nil {
			return fmt.Errorf("%s, line %d: %w", path, line, err)
		}
		lines[name] = line
	}
	if bad, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		line := bytes.Count(data[:max(0, min(len(data), cap(data)-cap(bad.Highlight)))], []byte("\n")) + 1
		return fmt.Errorf(`%s, line %d: %s; write each setting as: key = "value", with straight quotes`, path, line, bad.Message)
	}
	return parser.Error()
}

// flatten writes a value as a flag takes it: an array as a list with commas.
func flatten(value *unstable.Node) string {
	if value.Kind != unstable.Array {
		return strings.TrimSpace(string(value.Data))
	}
	var items []string
	for children := value.Children(); children.Next(); {
		items = append(items, flatten(children.Node()))
	}
	return strings.Join(items, ",")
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
