package mcp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// maxWait bounds each time that a call may be asked to wait.
const maxWait = 10 * time.Minute

// mayBeEmpty has the required parameters for which "" is a value.
var mayBeEmpty = []string{"content", "new_text"}

func inputSchema[T any]() *jsonschema.Schema { return schemaOf[T](true) }

// outputSchema leaves room for fields to come, since clients keep it across an upgrade.
func outputSchema[T any]() *jsonschema.Schema { return schemaOf[T](false) }

func schemaOf[T any](closed bool) *jsonschema.Schema {
	text := &jsonschema.Schema{Type: "string"}
	s, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[time.Time](): text}})
	if err != nil {
		panic(err) // T is one of this package's
	}
	simplify(s, closed)
	return s
}

// simplify gives each value one type, as the strictest providers of models demand.
func simplify(s *jsonschema.Schema, closed bool) {
	if len(s.Types) > 0 {
		s.Type, s.Types = s.Types[slices.IndexFunc(s.Types, func(t string) bool { return t != "null" })], nil
	}
	if !closed {
		s.AdditionalProperties = nil
	}
	if s.Items != nil {
		simplify(s.Items, closed)
	}
	for _, property := range s.Properties {
		simplify(property, closed)
	}
}

// object is arguments as they came, before it is known that they fit a struct.
type object = map[string]any

// adapter is for arguments that may also come in a shape that their schema leaves out.
type adapter interface{ adapt(object) }

// decode reads a call's arguments.
func decode[T any](raw json.RawMessage, schema *jsonschema.Schema) (in T, err error) {
	arguments := object{}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if len(raw) > 0 && decoder.Decode(&arguments) != nil {
		return in, fmt.Errorf("the arguments must be an object with %s", strings.Join(schema.PropertyOrder, ", "))
	}
	if a, ok := any(in).(adapter); ok && arguments != nil {
		a.adapt(arguments)
	}
	if err := fitObject(arguments, schema, ""); err != nil {
		return in, err
	}
	if raw, err = json.Marshal(arguments); err == nil {
		err = json.Unmarshal(raw, &in)
	}
	return in, err
}

// fitObject takes null for an absent value, as models under a strict schema send it.
func fitObject(o object, schema *jsonschema.Schema, within string) (err error) {
	maps.DeleteFunc(o, func(_ string, v any) bool { return v == nil })
	for _, name := range slices.Sorted(maps.Keys(o)) {
		property := schema.Properties[name]
		if property == nil {
			return fmt.Errorf("there is no parameter %.60q; use %s", within+name, strings.Join(schema.PropertyOrder, ", "))
		}
		if o[name], err = fit(o[name], property, within+name); err != nil {
			return err
		}
	}
	for _, name := range schema.Required {
		if o[name] == nil || o[name] == "" && !slices.Contains(mayBeEmpty, name) {
			return fmt.Errorf("the parameter %s%s is required", within, name)
		}
	}
	return nil
}

// fit returns v as the type that schema asks for, if it can mean only one thing: a
// number as text, text as a number or a truth, and one item as a list.
func fit(v any, schema *jsonschema.Schema, name string) (any, error) {
	var text string
	var scalar bool
	switch v.(type) {
	case string, json.Number, bool:
		text, scalar = fmt.Sprint(v), true
	}
	switch schema.Type {
	case "string":
		if scalar {
			return text, nil
		}
		return nil, fmt.Errorf("%s must be a string", name)
	case "boolean":
		if text == "true" || text == "false" {
			return text == "true", nil
		}
		return nil, fmt.Errorf("%s must be true or false", name)
	case "integer":
		// No parameter may be negative, and a float holds every whole number up to this.
		if n, err := strconv.ParseFloat(text, 64); err == nil && n == math.Trunc(n) && n >= 0 && n <= 1<<53 {
			return int64(n), nil
		}
		return nil, fmt.Errorf("%s must be a whole number, 0 or more", name)
	case "array":
		return fitList(v, schema.Items, name)
	}
	o, ok := v.(object)
	if !ok {
		return nil, fmt.Errorf("%s must be an object with %s", name, strings.Join(schema.PropertyOrder, ", "))
	}
	return o, fitObject(o, schema, name+".")
}

func fitList(v any, items *jsonschema.Schema, name string) (list []any, err error) {
	list, isList := v.([]any)
	if text, isText := v.(string); isText {
		isList = json.Unmarshal([]byte(text), &list) == nil && list != nil // some clients encode a list twice
	}
	if !isList {
		list = []any{v}
	}
	for i := range list {
		if list[i], err = fit(list[i], items, fmt.Sprintf("%s[%d]", name, i)); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// adaptEnv lets env be an object too.
func adaptEnv(arguments object) {
	env, ok := arguments["env"].(object)
	if !ok {
		return
	}
	pairs := []any{}
	for _, key := range slices.Sorted(maps.Keys(env)) {
		value, err := fit(env[key], &jsonschema.Schema{Type: "string"}, key)
		if err != nil {
			return // and decode refuses the object
		}
		pairs = append(pairs, fmt.Sprint(key, "=", value))
	}
	arguments["env"] = pairs
}

func parseEnv(pairs []string) (map[string]string, error) {
	env := map[string]string{}
	for i, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, fmt.Errorf("env[%d] must be KEY=VALUE", i) // the text may be a secret
		}
		env[key] = value
	}
	return env, nil
}

// span is a length of time: a duration as in "1m30s" or "7d", or a number of seconds.
type span string

func (s span) parse(name string, fallback, most time.Duration) (time.Duration, error) {
	text := strings.TrimSpace(string(s))
	if text == "" {
		return fallback, nil
	}
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil {
		text = fmt.Sprint(days*24, "h")
	}
	d, err := time.ParseDuration(text)
	switch {
	case err != nil || d < 0:
		return 0, fmt.Errorf("%s must be a duration such as 10s, 5m or 24h, not %.40q", name, string(s))
	case d > most:
		return 0, fmt.Errorf("%s can be at most %s, not %s", name, most, d)
	}
	return d, nil
}
