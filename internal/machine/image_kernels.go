package machine

import (
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/wire"
)

// builtInConfig returns the stored form of what a built-in image sets for commands. Code that
// is written for E2B's interpreter expects to be root.
func builtInConfig(name string) string {
	if name != image.Interpreter {
		return ""
	}
	return encode(image.Config{Env: []string{wire.KernelUserVariable + "=root"}})
}
