package journal

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/fault"
)

func TestAMisspelledWordIsRefusedAndAnOldOneIsNot(t *testing.T) {
	f := open(t)
	must(f.raw.Exec(`INSERT INTO organizations (name) VALUES ('acme')`))
	f.Audit(Entry{Actor: member, Operation: "widgets.paint.put", Via: "telnet"})
	f.Audit(Entry{Actor: member, Operation: "file.shred"})
	f.Audit(Entry{Org: "acme", Actor: member, Operation: "gadget.make"})
	for filter, refusal := range map[Filter]string{
		{}:                                  "",
		{Operation: "*"}:                    "",
		{Operation: "Machine.*"}:            "",
		{Operation: "machine.destroy"}:      "",
		{Operation: "widgets.paint"}:        "",
		{Operation: "file.shred", After: 1}: "",
		{Operation: "file.shred", After: 2}: "give file alone",
		{Via: "telnet", After: 1}:           "use one of",
		{Via: "SSH"}:                        "",
		{Via: "telnet"}:                     "",
		{Operation: "machine.delete"}:       "give machine alone, or with a dot and one of: create, fork",
		{Operation: "machines"}:             "begins with one of: audit, backup, checkpoint",
		{Operation: "gadget"}:               `there is no operation "gadget"`,
		{Operation: "file", Via: "web"}:     "use one of: api, ssh, mcp, console",
	} {
		err := f.CheckWords(t.Context(), org, filter)
		if refusal == "" && err != nil || refusal != "" && (fault.KindOf(err) != fault.Invalid || !strings.Contains(fmt.Sprint(err), refusal)) {
			t.Errorf("%+v gave %v, want %q", filter, err, refusal)
		}
	}
}

func TestFiltersByWayInAndAfterAnEntry(t *testing.T) {
	f := open(t)
	for _, via := range []string{ViaSSH, ViaAPI, ViaSSH, ViaConsole} {
		f.Audit(Entry{Actor: member, Operation: "file.read", Via: via})
	}
	for filter, want := range map[Filter]string{
		{Via: "SSH"}: "31", {Via: ViaMCP}: "", {After: 2}: "43", {After: 1, Before: 4}: "32", {After: 1, Via: ViaSSH}: "3",
		{After: 4}: "", {After: math.MaxInt64}: "",
	} {
		got := ""
		for _, e := range f.entries(org, filter) {
			got += fmt.Sprint(e.ID)
		}
		if got != want {
			t.Errorf("%+v gave the entries %q, want %q", filter, got, want)
		}
	}
}

// TestTheManualsOperationsCanBeAskedFor reads each row up to its first full stop.
func TestTheManualsOperationsCanBeAskedFor(t *testing.T) {
	rows := regexp.MustCompile("(?m)^\\| `(\\w+\\.)` \\|([^.\n]*)").FindAllStringSubmatch(string(must(os.ReadFile("../../docs/audit.md"))), -1)
	if len(rows) == 0 {
		t.Fatal("docs/audit.md has no table of operations")
	}
	for _, row := range rows {
		for _, verb := range regexp.MustCompile("`([a-z_]+)`").FindAllStringSubmatch(row[2], -1) {
			if name := row[1] + verb[1]; !slices.Contains(Operations(), name) {
				t.Errorf("%s is missing from operations.go", name)
			}
		}
	}
}
