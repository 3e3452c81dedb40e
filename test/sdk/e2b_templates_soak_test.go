//go:build soak

package sdk

import (
	"testing"

	"github.com/roostvm/roost/internal/roosttest"
)

func TestSoakE2BTemplates(t *testing.T) {
	for _, isolation := range []string{"gvisor", "vm"} {
		t.Run(isolation, func(t *testing.T) {
			startE2B(t, roosttest.Options{Isolation: isolation}).node(t, "", "run.js", "templates/server.js")
		})
	}
}
