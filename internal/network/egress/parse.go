package egress

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/roostvm/roost/internal/fault"
)

// MaxBytes bounds the text of a policy.
const MaxBytes = 4 << 20

// Parse reads a policy. It refuses a key that it does not know, since a misspelt
// restriction would pass for one in force, and each error names its line.
func Parse(text []byte) (*Policy, error) {
	var doc Document
	err := parse(text, func(p *parser) error {
		err := p.object(
			field{"rules", p.rules(&doc.Rules, "")},
			field{"allow_ech", func() error { return p.value(&doc.AllowECH, "true or false") }},
			field{"within_default", func() error { return p.value(&doc.WithinDefault, "true or false") }},
			// What the API adds to a policy on request may be sent back with it.
			field{"source", p.skip}, field{"included", p.skip},
		)
		if err == nil && doc.Rules == nil {
			return errors.New(`the policy has no "rules"; for no filtering, write {"rules": []}`)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return compile(doc)
}

// ParseEdit reads an Edit as strictly as Parse reads a policy.
func ParseEdit(text []byte) (e Edit, err error) {
	err = parse(text, func(p *parser) error {
		return p.object(
			field{"add", p.rules(&e.Add, "")}, field{"remove", p.rules(&e.Remove, Allow)},
			field{"allow_ech", func() error { return p.value(&e.AllowECH, "true or false") }},
		)
	})
	return e, err
}

type parser struct {
	*json.Decoder
	// at is an offset on the line that an error is about.
	at int64
}

func parse(text []byte, read func(*parser) error) error {
	if len(text) > MaxBytes {
		return fault.New(fault.TooLarge, "the policy is over the limit of %d bytes; use wildcards and ranges", MaxBytes)
	}
	// Windows editors add a byte order mark, and some write UTF-16.
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return fault.New(fault.Invalid, "the policy is not text; save it as UTF-8")
	}
	// Text from a web page has no-break spaces.
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(string(text)))
	p := &parser{Decoder: json.NewDecoder(bytes.NewReader(text))}
	// This comes first because a Decoder's offsets of syntax errors are inexact.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		p.at = max(syntax.Offset-1, 0)
		err = fmt.Errorf(`this is not JSON (%w); a policy looks like {"rules": [{"domain": "example.com", "action": "allow"}]}`, syntax)
	} else if err = read(p); err == nil {
		return nil
	}
	return fault.New(fault.Invalid, "line %d: %v", 1+bytes.Count(text[:p.at], []byte("\n")), err)
}

func (p *parser) token() (json.Token, error) {
	token, err := p.Token()
	p.at = p.InputOffset()
	return token, err
}

// field is a key, and what reads its value.
type field struct {
	key  string
	read func() error
}

// object leaves p.at at the object's start, unless it fails.
func (p *parser) object(fields ...field) error {
	keys := func() string {
		var quoted []string
		for _, f := range fields {
			if f.key != "source" && f.key != "included" {
				quoted = append(quoted, `"`+f.key+`"`)
			}
		}
		return strings.Join(quoted, ", ")
	}
	if token, _ := p.token(); token != json.Delim('{') {
		return fmt.Errorf("an object belongs here, with keys from %s", keys())
	}
	start, seen := p.at, make([]bool, len(fields))
	for p.More() {
		token, err := p.token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		i := slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.key, key) })
		if i < 0 {
			return fmt.Errorf("there is no key %.80q; the keys here are %s", key, keys())
		} else if seen[i] {
			return fmt.Errorf("the key %q is given twice; keep one", key)
		}
		seen[i] = true
		if err := fields[i].read(); err != nil {
			return err
		}
	}
	_, err := p.Token()
	p.at = start
	return err
}

// list takes null for an empty list, as Go's SDK sends it.
func (p *parser) list(of string, item func() error) error {
	if token, err := p.token(); token == nil {
		return err
	} else if token != json.Delim('[') {
		return fmt.Errorf("a list of %s belongs here, in [ ]", of)
	}
	for p.More() {
		if err := item(); err != nil {
			return err
		}
	}
	_, err := p.Token()
	return err
}

func (p *parser) value(into any, what string) error {
	if p.Decode(into) != nil {
		return fmt.Errorf("the value must be %s", what)
	}
	return nil
}

func (p *parser) skip() error { return p.Decode(new(json.RawMessage)) }

// rules gives the action, if any, to a rule that has none.
func (p *parser) rules(into *[]Rule, action string) func() error {
	return func() error {
		*into = []Rule{}
		return p.list("rules", func() error {
			rule, err := p.rule(action)
			*into = append(*into, rule)
			return err
		})
	}
}

func (p *parser) rule(action string) (r Rule, err error) {
	r.Action = action
	text := func(into *string) func() error {
		return func() error { return p.value(into, "text in quotes") }
	}
	err = p.object(
		field{"domain", text(&r.Domain)}, field{"cidr", text(&r.CIDR)}, field{"ports", func() error { return p.ports(&r.Ports) }},
		field{"action", text(&r.Action)}, field{"include", text(&r.Include)},
	)
	if err != nil {
		return r, err
	}
	return r.normal()
}

func (p *parser) ports(into *[]PortRange) error {
	err := p.list("ports", func() error {
		token, err := p.token()
		if err != nil {
			return err
		}
		ports, err := parsePorts(fmt.Sprint(token))
		*into = append(*into, ports)
		return err
	})
	if err == nil && len(*into) == 0 {
		return errors.New(`"ports" is empty; list some, or leave it out for every port`)
	}
	return err
}
