package machine

import (
	"fmt"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/store"
)

func TestACachedBootIsToldNothingOfItsFirstMachine(t *testing.T) {
	for _, name := range []string{"web", "roost", "nobody"} {
		own := store.Machine{
			Name: name, Environment: encode(map[string]string{"KEY": "private"}),
			Sandbox: encode(Sandbox{ID: "private", Template: "private"}),
		}
		row := asNobody(own)
		if env := fmt.Sprint(environmentOf(row)); row.Name == name || strings.Contains(env, "private") || accountOf(row) != accountOf(own) {
			t.Errorf("%s boots as %s, with %s and the account %+v", name, row.Name, env, accountOf(row))
		}
	}
}
