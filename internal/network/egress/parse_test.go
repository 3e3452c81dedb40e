package egress

import (
	"fmt"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/fault"
)

const sample = `{"rules": [
  {"include": "defaults"},
  {"domain": "*.example.com", "action": "allow", "ports": [443, "8000-8100"]},
  {"domain": "bücher.example", "action": "deny"},
  {"cidr": "203.0.113.7", "action": "allow"}
]}
`

const sampleJSON = `{"rules":[{"include":"defaults"},{"domain":"*.example.com","ports":[443,"8000-8100"],"action":"allow"},` +
	`{"domain":"xn--bcher-kva.example","action":"deny"},{"cidr":"203.0.113.7/32","action":"allow"}]}`

func TestPolicyAsPeopleSaveIt(t *testing.T) {
	for name, text := range map[string]string{
		"plain":            sample,
		"as it is stored":  sampleJSON,
		"CRLF and BOM":     "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16":           "\xff\xfe" + strings.Join(strings.Split(sampleJSON, ""), "\x00") + "\x00",
		"capitals":         strings.ToUpper(sample),
		"trailing dots":    strings.NewReplacer(`.com"`, `.com."`, `.example"`, `.example."`).Replace(sample),
		"no-break spaces":  strings.ReplaceAll(sample, " ", "\u00a0"),
		"empty fields":     strings.Replace(sample, `{"include"`, `{"domain": null, "action": "", "include"`, 1),
		"ports in any way": strings.Replace(sample, `443, "8000-8100"`, `"8050-8100", "443", "8000 - 8050"`, 1),
		"explained":        strings.Replace(sample, `{"rules"`, `{"source": "machine", "included": {"image": []}, "rules"`, 1),
	} {
		if p, err := Parse([]byte(text)); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if string(p.JSON()) != sampleJSON {
			t.Errorf("%s gives %s", name, p.JSON())
		}
	}
	for _, text := range []string{`{"rules": []}`, `{"rules": null}`} {
		if p, err := Parse([]byte(text)); err != nil || p.Filters() || string(p.JSON()) != `{"rules":[]}` {
			t.Errorf("%s gives %v, %v", text, p, err)
		}
	}
}

// mistakes maps a rule to what its error must hold.
var mistakes = map[string]string{
	`{"domian": "a.test", "action": "allow"}`:                       `no key "domian"`,
	`{"domain": "a.test", "action": "allow", "port": 443}`:          `no key "port"`,
	`{"domain": "a.test", "action": "deny", "Action": "allow"}`:     "given twice",
	`{"domain": "a.test"}`:                                          `needs an "action"`,
	`{"domain": "a.test", "action": "block"}`:                       `not "block"`,
	`{"action": "allow"}`:                                           "exactly one of",
	`{"domain": "a.test", "cidr": "10.0.0.0/8", "action": "allow"}`: "exactly one of",
	`{"domain": "https://a.test/", "action": "allow"}`:              "no scheme, port or path",
	`{"domain": "a.test:443", "action": "allow"}`:                   "no scheme, port or path",
	`{"domain": "a.*.test", "action": "allow"}`:                     "not a domain",
	`{"domain": "*a.test", "action": "allow"}`:                      "not a domain",
	`{"domain": "*..", "action": "allow"}`:                          "not a domain",
	`{"domain": ".a.test", "action": "allow"}`:                      "not a domain",
	`{"domain": "a\u001b[2J", "action": "allow"}`:                   `"a\x1b[2J"`,
	`{"domain": "203.0.113.7", "action": "allow"}`:                  `give it as "cidr"`,
	`{"domain": 7, "action": "allow"}`:                              "text in quotes",
	`{"cidr": "203.0.113.7/24", "action": "allow"}`:                 "could mean the range 203.0.113.0/24",
	`{"cidr": "a.test", "action": "allow"}`:                         "not an address",
	`{"domain": "a.test", "action": "allow", "ports": []}`:          "is empty",
	`{"domain": "a.test", "action": "allow", "ports": 443}`:         "a list of ports",
	`{"domain": "a.test", "action": "allow", "ports": [0]}`:         "from 1 to 65535",
	`{"domain": "a.test", "action": "allow", "ports": [65536]}`:     "from 1 to 65535",
	`{"domain": "a.test", "action": "allow", "ports": ["9-8"]}`:     "from 1 to 65535",
	`{"include": "default"}`:                                        `no preset "default"`,
	`{"include": "defaults", "action": "deny"}`:                     "only allows",
	`"a.test"`:             "an object belongs here",
	`{'domain': 'a.test'}`: "not JSON",
}

func TestErrorsNameTheLine(t *testing.T) {
	texts := map[string]string{
		"{\n\n\"rule\": []}":        `no key "rule"`,
		"\n\n{}":                    `no "rules"`,
		"\n\n[]":                    "an object belongs here",
		"{\"rules\": []}\n\n{}":     "not JSON",
		"{\"rules\": [\n{}\n,":      "not JSON",
		"{\n\n\"allow_ech\": \"\"}": "true or false",
	}
	for rule, want := range mistakes {
		texts["{\"rules\": [\n{\"include\": \"defaults\"},\n"+rule+"\n]}"] = want
	}
	for text, want := range texts {
		for _, text := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
			_, err := Parse([]byte(text))
			if fault.KindOf(err) != fault.Invalid || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want line 3 and %q", text, err, want)
			}
		}
	}
	if _, err := Parse(nil); fault.KindOf(err) != fault.Invalid {
		t.Errorf("no text gives %v", err)
	}
	tooMany := `{"rules":[` + strings.Repeat(`{"include":"builtin"},`, MaxRules) + `{"include":"builtin"}]}`
	if _, err := Parse([]byte(tooMany)); fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), "too many") {
		t.Errorf("too many rules give %v", err)
	}
}

// rulesOf reads targets with spaces between, of which those after a ! are denied.
func rulesOf(t testing.TB, targets string) (rules []Rule) {
	t.Helper()
	for target := range strings.FieldsSeq(targets) {
		action := Allow
		if strings.HasPrefix(target, "!") {
			action = Deny
		}
		rule, err := ParseTarget(strings.TrimPrefix(target, "!"), action)
		if err != nil {
			t.Fatal(err)
		}
		rules = append(rules, rule)
	}
	return rules
}

func policyOf(t testing.TB, targets string) *Policy {
	t.Helper()
	p, err := compile(Document{Rules: rulesOf(t, targets)})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestEdits(t *testing.T) {
	for _, c := range []struct{ before, add, remove, after string }{
		{"", "a.test", "", "a.test"},
		{"", "!a.test", "", "* !a.test"},
		{"", "!*", "", "!*"},
		{"a.test b.test", "!A.test.", "", "b.test !a.test"},
		{"a.test", "a.test:443 defaults defaults", "", "a.test a.test:443 defaults"},
		{"a.test !b.test", "", "b.test", "a.test"},
		{"a.test", "", "a.test", "!*"},
	} {
		got, err := policyOf(t, c.before).Apply(Edit{Add: rulesOf(t, c.add), Remove: rulesOf(t, c.remove)})
		if err != nil || got.Digest() != policyOf(t, c.after).Digest() {
			t.Errorf("%+v: got %v, %v", c, got.lines(), err)
		}
	}
	edit, err := ParseEdit([]byte(`{"remove": [{"domain": "b.test"}], "allow_ech": true}`))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := policyOf(t, "a.test !b.test").Apply(edit); err != nil || fmt.Sprint(got.lines()) != "[allow_ech allow a.test]" {
		t.Errorf("%+v gives %v, %v", edit, got, err)
	}
	if _, err := Open.Apply(Edit{AllowECH: new(true)}); fault.KindOf(err) != fault.Invalid {
		t.Errorf("allowing ECH where nothing is filtered gives %v", err)
	}
	for _, edit := range []Edit{{}, {Remove: rulesOf(t, "a.test:443")}} {
		if _, err := policyOf(t, "a.test").Apply(edit); fault.KindOf(err) != fault.Invalid {
			t.Errorf("%+v gives %v", edit, err)
		}
	}
	if got := fmt.Sprint(policyOf(t, "a.test !b.test:80,443 defaults").Beyond(policyOf(t, "a.test"))); got != "[deny b.test:80,443 include defaults]" {
		t.Errorf("the difference is %s", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	for rule := range mistakes {
		f.Add([]byte(`{"rules":[` + rule + `]}`))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		p, err := Parse(text)
		if err != nil {
			if fault.KindOf(err) == fault.Internal {
				t.Fatalf("the error is no fault: %v", err)
			}
			return
		}
		// The next server reads what is stored.
		if again, err := Parse(p.JSON()); err != nil || again.Digest() != p.Digest() {
			t.Fatalf("%s does not come back the same: %v", p.JSON(), err)
		}
	})
}
