package machine

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

func TestAPinnedRefNeverFindsANamesake(t *testing.T) {
	mg := &Manager{cfg: Config{Log: slog.Default()}, machines: map[Ref]*machine{}}
	put := func(id string) Ref {
		m := mg.newMachine(store.Machine{ID: id, Org: "acme", Name: "web"})
		mg.machines[m.ref] = m
		return m.info().Ref()
	}
	old, present := put("old"), put("present")
	if _, err := mg.find(old); fault.KindOf(err) != fault.NotFound {
		t.Errorf("the old machine's Ref gives %v", err)
	}
	for _, ref := range []Ref{present, {Org: "acme", Name: "web"}} {
		if _, err := mg.find(ref); err != nil {
			t.Errorf("%+v: %v", ref, err)
		}
	}
}

func TestNamesLeaveRoomForThePortAndTheOrganization(t *testing.T) {
	longest := strings.Repeat("a", 63-len("65535---acme"))
	for ref, fits := range map[Ref]bool{
		{Org: "acme", Name: longest}: true, {Org: "acme", Name: longest + "a"}: false, {Org: "acme", Name: "xn"}: false,
		{Org: "default", Name: strings.Repeat("a", 63)}: true,
	} {
		if err := checkNameIn(ref.Org, ref.Name); (err == nil) != fits {
			t.Errorf("%+v: %v", ref, err)
		}
	}
}
