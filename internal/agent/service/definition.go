package service

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// maxDefinition bounds a definition's JSON, so that a service fits in a reply.
const maxDefinition = 128 << 10

// A name is part of file names, and of paths in the API.
var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

func checkName(name string) error {
	if validName.MatchString(name) {
		return nil
	}
	return errno.New(unix.EINVAL, "%.80q cannot name a service; use up to 63 letters, digits, dots, dashes and underscores, starting with a letter or digit", name)
}

// checkDefinition finds what is wrong with a definition by itself.
func checkDefinition(d wire.ServiceDefinition) error {
	if strings.TrimSpace(d.Cmd) == "" {
		return errno.New(unix.EINVAL, "a service needs cmd, the program to run")
	}
	if d.HTTPPort < 0 || d.HTTPPort > 65535 {
		return errno.New(unix.EINVAL, "http_port must be from 1 to 65535, not %d", d.HTTPPort)
	}
	for key := range d.Env {
		if key == "" || strings.Contains(key, "=") {
			return errno.New(unix.EINVAL, "%.80q cannot name a variable: it is empty or holds =", key)
		}
	}
	cmd := command(d)
	if strings.ContainsRune(strings.Join(slices.Concat(cmd.Args, cmd.Env), "")+cmd.Dir, 0) {
		return errno.New(unix.EINVAL, "a service's command, environment and directory cannot hold a NUL byte")
	}
	for _, need := range d.Needs {
		if err := checkName(need); err != nil {
			return err
		}
	}
	if len(encode(d)) > maxDefinition {
		return errno.New(unix.E2BIG, "a service's definition may take %d KiB; keep long data in a file", maxDefinition>>10)
	}
	return nil
}

// encode gives the same bytes for definitions that mean the same.
func encode(d wire.ServiceDefinition) []byte {
	data, _ := json.Marshal(d) // strings and numbers cannot fail
	return data
}

func command(d wire.ServiceDefinition) wire.Command {
	cmd := wire.Command{Args: append([]string{d.Cmd}, d.Args...), Dir: d.Dir}
	for _, key := range slices.Sorted(maps.Keys(d.Env)) {
		cmd.Env = append(cmd.Env, key+"="+d.Env[key])
	}
	return cmd
}
