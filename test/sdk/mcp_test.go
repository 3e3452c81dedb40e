package sdk

import (
	"testing"

	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestMCPClient(t *testing.T) {
	runSuite(t, "mcp/all.js", roosttest.Options{Dev: devserver.DevIsBase})
}

func TestMCPClientWithOAuth(t *testing.T) {
	runSuite(t, "mcp/oauth.js", roosttest.Options{Dev: devserver.DevIsBase})
}
