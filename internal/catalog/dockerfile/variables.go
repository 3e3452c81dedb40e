package dockerfile

import (
	"cmp"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

const (
	// defaultPath is $PATH where no image sets it.
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// A few lines can double a value again and again. These bound a stage's
	// variables, and all that they are replaced with in one Dockerfile.
	maxVariableBytes = 64 << 10
	maxExpandedBytes = 64 << 20
)

var errExpansion = fmt.Errorf("the variables expand to over %d MiB; put large values in files", maxExpandedBytes>>20)

// proxyArgs reach commands without an ARG.
var proxyArgs = []string{
	"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "FTP_PROXY", "ftp_proxy", "NO_PROXY", "no_proxy", "ALL_PROXY", "all_proxy",
}

// variables holds KEY=VALUE pairs. Steps share it, so it never changes in place.
type variables []string

func (v variables) index(name string) int {
	return slices.IndexFunc(v, func(pair string) bool {
		return len(pair) > len(name) && pair[len(name)] == '=' && strings.HasPrefix(pair, name)
	})
}

func (v variables) get(name string) (string, bool) {
	if i := v.index(name); i >= 0 {
		return v[i][len(name)+1:], true
	}
	return "", false
}

func (v variables) with(name, value string) (variables, error) {
	if name == "" || strings.Contains(name, "=") || strings.Contains(name+value, "\x00") {
		return nil, fmt.Errorf("%.80q cannot be a variable: it needs a name without \"=\", and no NUL byte in name or value", name)
	}
	if v = slices.Clone(v); v.index(name) >= 0 {
		v[v.index(name)] = name + "=" + value
	} else {
		v = append(v, name+"="+value)
	}
	if len(strings.Join(v, "")) > maxVariableBytes {
		return nil, fmt.Errorf("the variables are over the limit of %d bytes; put large values in files", maxVariableBytes)
	}
	return v, nil
}

func platformArgs(target string) variables {
	v := variables{"TARGETSTAGE=" + cmp.Or(target, "default")}
	for _, side := range []string{"BUILD", "TARGET"} {
		v = append(v, side+"PLATFORM=linux/"+runtime.GOARCH, side+"OS=linux", side+"ARCH="+runtime.GOARCH, side+"VARIANT=")
	}
	return v
}

// declare follows an ARG. The user's value comes first, then the default, then
// that of an ARG before the first FROM.
func (c *compiler) declare(v *variables, command *instructions.ArgCommand) (err error) {
	for _, arg := range command.Args {
		value, ok := c.Args[arg.Key]
		if !ok && arg.Value != nil {
			if value, err = c.expand(*arg.Value, *v); err != nil {
				return err
			}
		} else if !ok {
			if value, ok = c.globals.get(arg.Key); !ok {
				continue
			}
		}
		if *v, err = v.with(arg.Key, value); err != nil {
			return err
		}
	}
	return nil
}

func (c *compiler) expand(word string, v variables) (string, error) {
	return c.process(shell.NewLex(c.escape), word, v)
}

// expandText is expand for the text of a heredoc, in which quotes mean nothing.
func (c *compiler) expandText(text string, v variables) (string, error) {
	lex := shell.NewLex('\\')
	lex.SkipProcessQuotes = true
	return c.process(lex, text, v)
}

// replaceAll finds ${name//old/new}, which may repeat new for each byte of a value.
var replaceAll = regexp.MustCompile(`\$\{([^{}/]+)//`)

func (c *compiler) process(lex *shell.Lex, word string, v variables) (string, error) {
	env := &meteredEnv{variables: v, room: maxExpandedBytes - c.expanded}
	for _, match := range replaceAll.FindAllStringSubmatch(word, -1) {
		value, _ := v.get(match[1])
		env.room /= len(value) + 1
	}
	if env.room -= len(word); env.room < 0 {
		return "", errExpansion
	}
	result, _, err := lex.ProcessWord(word, env)
	c.expanded += len(result)
	switch {
	case env.room < 0:
		return "", errExpansion
	case err != nil && c.outline:
		return word, nil // ${name:?} may ask for a variable of the image
	}
	return result, err
}

// meteredEnv gives out values for as long as there is room for them.
type meteredEnv struct {
	variables
	room int
}

func (e *meteredEnv) Get(name string) (string, bool) {
	value, ok := e.get(name)
	if !ok && name == "PATH" {
		value, ok = defaultPath, true
	}
	if e.room -= len(value); e.room < 0 {
		return "", ok
	}
	return value, ok
}

// Keys is only asked for by BuildKit's linter.
func (*meteredEnv) Keys() []string { return nil }
