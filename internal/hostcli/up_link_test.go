package hostcli

import (
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/datadir"
)

func TestALogGetsNoLinkThatWorksFromAfar(t *testing.T) {
	for _, c := range []struct {
		listen, domain string
		want           bool
	}{
		{"127.0.0.1:7700", "", true}, {"[::1]:7700", "", true}, {"localhost:7700", "", true},
		{":7700", "", false}, {"0.0.0.0:7700", "", false}, {"192.0.2.1:7700", "", false}, {"127.0.0.1:7700", "example.com", false},
	} {
		if got := onlyOnLoopback(config.Settings{Listen: c.listen, Domain: config.Domain{Name: c.domain}}); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestUpWithoutALinkNamesTheCommand(t *testing.T) {
	if got := wayToConsole(t.Context(), config.Settings{Data: datadir.Dir(t.TempDir())}, true); !strings.HasPrefix(got, "Open the web console with: ") {
		t.Errorf("got %q", got)
	}
}
