package template

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
)

func TestNamesAndTags(t *testing.T) {
	for given, want := range map[string]string{
		"web":               "web [default]",
		" Acme/Web:V1.0 ":   "web [v1.0]", //nolint:gocritic // the spaces are the case
		"web|a|b|a":         "web [a b]",
		"web:a|web:b|a":     "web [a b]",
		"other/web":         "not a valid name",
		"":                  "not a valid name",
		"-web":              "not a valid name",
		"../web":            "not a valid name",
		"web:":              "not a valid tag",
		"web:a/b":           "not a valid tag",
		"web|:a":            "not a valid tag",
		"base:v1":           "built-in",
		"dev":               "built-in",
		InterpreterAlias:    "built-in",
		"code-interpreter":  "built-in",
		"code-interpreter2": "code-interpreter2 [default]",
	} {
		words := strings.Split(given, "|")
		name, tags, err := parseNew("acme", words[0], words[1:])
		if got := fmt.Sprint(name, " ", tags); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %s, %v; want %s", given, got, err, want)
		}
	}
}

func TestBuiltInsAndPulledImages(t *testing.T) {
	for ref, want := range map[string]string{
		"base": "base", "base:default": "base", "e2bdev/base": "base", "docker.io/e2bdev/base:latest": "base",
		"code-interpreter-v1": "code-interpreter", "e2bdev/code-interpreter:latest": "code-interpreter",
		"e2bdev/base:1.0": "", "registry.example/e2bdev/base": "", "desktop": "",
	} {
		if name, ok := builtInFor(ref); ok != (want != "") || ok && name != want {
			t.Errorf("%q gave %q, %v; want %q", ref, name, ok, want)
		}
	}
	digest := "@sha256:" + strings.Repeat("0", 64)
	if got := pulledName("node:22"); got != "docker.io/library/node:22" || !pulledFrom("pull index.docker.io/library/node:22"+digest, "node:22") {
		t.Errorf("node:22 is kept as %q, or is not known again", got)
	}
	for _, source := range []string{"pull registry.example/team/app:1" + digest, "Dockerfile", "team/app:1"} {
		if pulledFrom(source, "team/app:1") {
			t.Errorf("a forced build would replace an image from %q", source)
		}
	}
}

func TestBadStepsAreRefused(t *testing.T) {
	for want, step := range map[string]Step{
		"no type of step": {Type: "ADD", Args: []string{"a", "b"}},
		"RUN takes":       {Type: stepRun},
		"no NUL":          {Type: stepRun, Args: []string{"a\x00"}},
		"100 KiB":         {Type: stepRun, Args: []string{strings.Repeat("a", maxCommandBytes+1)}},
		"a filesHash":     {Type: stepCopy, Args: []string{"a", "b"}, Files: "../x"},
		"octal mode":      {Type: stepCopy, Args: []string{"a", "b", "", "rwx"}, Files: "h"},
		"its value":       {Type: stepEnv, Args: []string{"A", "1", "B"}},
		`without "="`:     {Type: stepEnv, Args: []string{"A", "1", "B=", "2"}},
		"WORKDIR takes":   {Type: stepWorkDir, Args: []string{""}},
		"USER takes":      {Type: stepUser},
	} {
		err := Spec{FromImage: "base", Steps: []Step{{Type: stepRun, Args: []string{"true"}}, step}}.check()
		if fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "step 2: ") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestALogShowsNoValueOrPassword(t *testing.T) {
	for want, step := range map[string]Step{
		"ENV A B": {Type: stepEnv, Args: []string{"A", "secret", "B", "secret"}},
		"RUN git clone https://***@git.example/app; echo": {Type: stepRun, Args: []string{"git clone https://dev:secret@git.example/app;\n\x1b[2Jecho"}},
	} {
		if got := step.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestVariablesAreExpandedAndCommandsAreNot(t *testing.T) {
	for value, want := range map[string]string{
		"$A/${A}b/$Ab": "1/1b/", "${B:-x} ${A:-x}": "x 1", `\$A $$ $5 pa$`: "$A $$ $5 pa$", "$(id) `id` '$A'": "$(id) `id` '1'",
	} {
		if got := expand(value, map[string]string{"A": "1"}); got != want {
			t.Errorf("%q gave %q, want %q", value, got, want)
		}
	}
}

func TestACopyTakesWhatIsBeforeItsWildcards(t *testing.T) {
	for pattern, want := range map[string]string{
		".": "/", "./src/": "/src", "*.py": "/", "src/a*/b.py": "/src", "src/**": "/src", "src/{a,b}.py": "/src", "app/[id]": "/app/[id]", "app/[ab].js": "/app",
	} {
		if got := sourceIn(pattern, func(name string) bool { return name == "/app/[id]" }); got != want {
			t.Errorf("%q gave %q, want %q", pattern, got, want)
		}
	}
}

func TestE2BsInterpreterServerIsLeftOut(t *testing.T) {
	const byURL = `curl -s -o /dev/null -w "%{http_code}" http://localhost:49999/health | grep -q "200"`
	for given, want := range map[[2]string]string{
		{"/root/.jupyter/start-up.sh", `[ -n "$(ss -Htuln sport = :49999)" ]`}:    "|",
		{"sudo --preserve-env=A /root/.jupyter/start-up.sh", byURL}:               "|",
		{"sudo systemctl start jupyter", "sleep 20"}:                              "|sleep 20",
		{"./server & sudo bash /root/.jupyter/start-up.sh", "curl localhost:499"}: "./server & true|curl localhost:499",
		{"./server", "test -e up && " + byURL}:                                    "refused",
	} {
		start, ready, err := withoutInterpreter(given[0], given[1])
		if got := start + "|" + ready; (err != nil) != (want == "refused") || err == nil && got != want {
			t.Errorf("%q gave %q, %v; want %q", given, got, err, want)
		}
	}
}

func messages(entries []Entry) (all []string) {
	for _, e := range entries {
		all = append(all, e.Message)
	}
	return all
}

func TestOutputBecomesPlainLinesHoweverItIsCut(t *testing.T) {
	output := "żółw\r\n10%\r\x1b[1m100%\x1b[0m\x1b]0;title\a\x00\n\n" + strings.Repeat("x", 2*maxLineBytes) + "\nlast"
	for _, r := range []io.Reader{strings.NewReader(output), iotest.OneByteReader(strings.NewReader(output))} {
		var l buildLog
		if _, err := io.Copy(&l, r); err != nil {
			t.Fatal(err)
		}
		l.begin("2")
		if got := messages(l.all()); !slices.Equal(got, []string{"żółw", "10%", "100%", strings.Repeat("x", maxLineBytes), "last"}) {
			t.Errorf("got %.100q", got)
		}
	}
}

func TestAFullLogStillShowsWhyAStepFailed(t *testing.T) {
	var l buildLog
	l.begin("1")
	for i := range 2 * maxOutputLines {
		fmt.Fprintln(&l, i)
	}
	flood := []byte(strings.Repeat("y\n", 1<<14))
	if allocations := testing.AllocsPerRun(10, func() { _, _ = l.Write(flood) }); allocations > 2 || len(l.unkept) > tailBytes {
		t.Errorf("a flood takes %v allocations for each write, and keeps %d bytes", allocations, len(l.unkept))
	}
	fmt.Fprint(&l, "the cause")
	if step := l.fail("it failed"); step != "1" {
		t.Errorf("it failed in step %q", step)
	}
	got := messages(l.all())
	if len(got) != maxOutputLines+tailLines+2 || !strings.Contains(got[maxOutputLines], "log is full") || !slices.Equal(got[len(got)-2:], []string{"the cause", "it failed"}) {
		t.Errorf("got %d lines, which end with %q", len(got), got[len(got)-3:])
	}
}

type tempWorkspace struct {
	dir  string
	room int64
}

func (w *tempWorkspace) Dir() string  { return w.dir }
func (w *tempWorkspace) Room() int64  { return w.room }
func (w *tempWorkspace) Close() error { return nil }

func builder(org string) auth.Principal {
	return auth.Principal{Org: org, Role: auth.RoleMember, Limits: auth.Limits{Actions: []auth.Action{auth.Images}}}
}

func TestUploadsAreWholeBoundedAndCollected(t *testing.T) {
	work, now := &tempWorkspace{t.TempDir(), math.MaxInt64}, time.Now()
	u := newUploads(func() (workspace, error) { return work, nil })
	put := func(org, hash, text string, size int64, at time.Time) error {
		_, secret := u.issue(builder(org), "id", hash, now)
		ticket, err := u.redeem(secret, now)
		return errors.Join(err, u.store(ticket, strings.NewReader(text), size, at))
	}
	want := func(err error, kind fault.Kind, files int) {
		t.Helper()
		if left, _ := os.ReadDir(work.dir); (err == nil) != (kind == "") || err != nil && fault.KindOf(err) != kind || len(left) != files {
			t.Fatalf("got %v and %d files, want %q and %d", err, len(left), kind, files)
		}
	}
	want(put("acme", "a", "first", 5, now), "", 1)
	want(put("acme", "a", "again", 5, now), "", 1)
	want(put("acme", "a", "cut", 5, now), fault.Invalid, 1)
	want(put("acme", "b", "", -1, now), fault.Invalid, 1)
	want(put("acme", "b", "", maxUploadBytes+1, now), fault.TooLarge, 1)
	if text, err := os.ReadFile(u.files[uploadKey{"acme", "a"}].path); string(text) != "again" {
		t.Errorf("the upload has %q, %v", text, err)
	}
	present, secret := u.issue(builder("other"), "id", "a", now)
	if _, err := u.redeem(secret, now.Add(ticketLife+time.Second)); present || fault.KindOf(err) != fault.Unauthorized {
		t.Errorf("another organization finds it present: %v, and its old ticket gives %v", present, err)
	}

	u.issue(builder("acme"), "second", "a", now)
	want(put("acme", "a", "again", 5, now), "", 1)
	want(errors.Join(u.forgetTemplate("acme", "id"), u.forgetTemplate("other", "second")), "", 1)
	want(u.forgetTemplate("acme", "second"), "", 0)
	want(put("acme", "a", "again", 5, now), "", 1)

	u.files[uploadKey{"acme", "a"}].bytes = maxUploadsBytes
	want(put("acme", "b", "x", 1, now), fault.OverLimit, 1)
	want(put("other", "b", "x", 1, now), "", 2)
	want(put("acme", "b", "x", 1, now.Add(time.Hour)), "", 2)
	want(u.expire(now.Add(uploadLife/2)), "", 2)
	want(u.forget("other"), "", 1)
	work.room = 0
	want(put("acme", "c", "x", 1, now), fault.NoSpace, 1)
	want(u.expire(now.Add(time.Hour+time.Second)), "", 0)
	if len(u.tickets)+len(u.arriving) > 0 {
		t.Errorf("left are %d tickets, and %v", len(u.tickets), u.arriving)
	}
}
