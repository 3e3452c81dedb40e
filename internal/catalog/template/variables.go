package template

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/wire"
)

// variableReference matches $NAME, ${NAME} and ${NAME:-DEFAULT}, or a dollar that is escaped.
var variableReference = regexp.MustCompile(`\\\$|\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}`)

// variablesIn names the variables that a value refers to.
func variablesIn(value string) (names []string) {
	for _, match := range variableReference.FindAllStringSubmatch(value, -1) {
		if name := match[1] + match[2]; name != "" {
			names = append(names, name)
		}
	}
	return names
}

// expand replaces the references in a value. Quotes and commands stay as they are.
func expand(value string, variables map[string]string) string {
	return variableReference.ReplaceAllStringFunc(value, func(text string) string {
		match := variableReference.FindStringSubmatch(text)
		if text == `\$` {
			return "$"
		}
		return cmp.Or(variables[match[1]+match[2]], match[3])
	})
}

// variables returns the values that a command of the user would see.
func (r *run) variables(ctx context.Context, b *machine.Builder, user string, names ...string) (map[string]string, error) {
	values := map[string]string{}
	if len(names) == 0 {
		return values, nil
	}
	script := `printf '%s\0' "$` + strings.Join(names, `" "$`) + `"`
	cmd := wire.Command{Args: []string{"/bin/sh", "-c", script}, Env: r.state.Env, User: user, Dir: "/"}
	output, status, err := capture(ctx, b.Guest(), cmd, 2*maxEnvBytes)
	if err != nil {
		return nil, err
	}
	found := strings.Split(output, "\x00")
	if status != 0 || len(found) != len(names)+1 {
		return nil, fault.New(fault.Invalid, "the step needs /bin/sh, which ended with status %d: %.200s", status, plain(output))
	}
	for i, name := range names {
		values[name] = found[i]
	}
	return values, nil
}

// setEnv expands every value before it sets any, as a Dockerfile's ENV does.
func (r *run) setEnv(ctx context.Context, b *machine.Builder, pairs []string) error {
	var names []string
	for pair := range slices.Chunk(pairs, 2) {
		names = append(names, variablesIn(pair[1])...)
	}
	if slices.Contains(names, "PATH") {
		names = append(names, "HOME")
	}
	slices.Sort(names)
	values, err := r.variables(ctx, b, r.state.User, slices.Compact(names)...)
	if err != nil {
		return err
	}
	// The default PATH has a directory of the present user's, which the template's other users
	// may not search. A login adds their own.
	if !slices.ContainsFunc(r.state.Env, func(pair string) bool { return strings.HasPrefix(pair, "PATH=") }) {
		values["PATH"] = strings.Replace(values["PATH"], ":"+path.Join(values["HOME"], ".local/bin")+":", ":", 1)
	}
	size := 0
	for pair := range slices.Chunk(pairs, 2) {
		// This bounds the expansion before it is made.
		for _, name := range variablesIn(pair[1]) {
			size += len(values[name])
		}
		if size <= maxEnvBytes {
			r.state.set(pair[0], expand(pair[1], values))
		}
	}
	if max(size, len(strings.Join(r.state.Env, ""))) > maxEnvBytes {
		return fault.New(fault.TooLarge, "a template's variables may have %d KiB; put large values in files", maxEnvBytes>>10)
	}
	return nil
}
