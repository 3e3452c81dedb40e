package sdk

import (
	"os"
	"testing"

	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestMCPClientWithOAuth(t *testing.T) {
	if _, err := os.ReadDir("src/mcp"); err != nil { // for the test cache
		t.Fatal(err)
	}
	runSuite(t, "mcp/oauth.js", roosttest.Options{Dev: devserver.DevIsBase})
}
