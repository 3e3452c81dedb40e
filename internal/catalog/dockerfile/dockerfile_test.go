package dockerfile

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/roostvm/roost/internal/catalog/plan"
	"github.com/roostvm/roost/internal/fault"
)

func configOf(image string) (plan.Config, error) {
	switch image {
	case "base":
		return plan.Config{}, nil
	case "app:1":
		return plan.Config{Env: []string{"PATH=/bin", "HOME_DIR=/srv"}, User: "app", WorkDir: "/srv", Cmd: []string{"serve"}}, nil
	}
	return plan.Config{}, fault.New(fault.NotFound, "there is no image %q", image)
}

func compile(t *testing.T, f File) plan.Plan {
	t.Helper()
	p, err := f.Compile(configOf)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestSettingsBuildOnThoseOfTheImage(t *testing.T) {
	stage := compile(t, File{Args: map[string]string{"MODE": "fast", "http_proxy": "p", "STRAY": "x"}, Text: []byte(`
ARG TAG=1
ARG LEVEL=3
FROM app:$TAG
ARG MODE=slow LEVEL UNSET
ENV PATH=/opt/$MODE:$PATH OLD=$PATH NONE=${TAG:-unseen}
WORKDIR ${HOME_DIR:?}/../build
WORKDIR sub
SHELL ["/bin/bash", "-ec"]
RUN echo $MODE
USER 7:8
RUN ["echo", "$MODE"]
ENTRYPOINT run it
EXPOSE 80
`)})[0]
	env := []string{"PATH=/opt/fast:/bin", "HOME_DIR=/srv", "OLD=/bin", "NONE=unseen"}
	equal(t, stage.Config, plan.Config{Env: env, User: "7:8", WorkDir: "/build/sub", Entrypoint: []string{"/bin/bash", "-ec", "run it"}})
	equal(t, *stage.Steps[3].MakeDir, plan.MakeDir{Path: "/build/sub", Owner: "app"})
	runEnv := slices.Concat(env[:2], []string{"MODE=fast", "LEVEL=3"}, env[2:], []string{"http_proxy=p"})
	equal(t, *stage.Steps[5].Run, plan.Run{Args: []string{"/bin/bash", "-ec", "echo $MODE"}, Env: runEnv, User: "app", Dir: "/build/sub"})
	equal(t, *stage.Steps[7].Run, plan.Run{Args: []string{"echo", "$MODE"}, Env: runEnv, User: "7:8", Dir: "/build/sub"})
	equal(t, stage.Steps[7].Origin, plan.Origin{Place: "line 12", Text: `RUN ["echo", "$MODE"]`})
}

const stages = `FROM base AS tools
ENV A=1
FROM missing AS unused
ONBUILD RUN true
FROM tools AS Child
ENV A=2
FROM scratch
COPY --from=child /a /b
COPY --from=0 /a /c/
COPY --from=app:1 /a .
`

func TestOnlyNeededStagesArePlanned(t *testing.T) {
	p := compile(t, File{Text: []byte(stages)})
	if len(p) != 4 {
		t.Fatalf("got %d stages, want 4", len(p))
	}
	tools, child, app, last := p[0], p[1], p[2], p[3]
	if child.Parent != tools || app.Image != "app:1" || last.Image != "" || p.ReadsContext() {
		t.Errorf("the stages start from the wrong places: %+v %+v %+v", child, app, last)
	}
	equal(t, [][]string{tools.Config.Env, child.Config.Env}, [][]string{{"A=1"}, {"A=2"}})
	for i, want := range []plan.Copy{{Files: plan.Files{Stage: child}, Dest: "/b"}, {Files: plan.Files{Stage: tools}, Dest: "/c/"}, {Files: plan.Files{Stage: app}, Dest: "/"}} {
		if got := last.Steps[i].Copy; got.Stage != want.Stage || got.Dest != want.Dest {
			t.Errorf("step %d is %+v, want %+v", i, got, want)
		}
	}
	equal(t, len(compile(t, File{Text: []byte(stages), Target: "child"})), 2)
	_, err := File{Text: []byte(stages), Target: "nope"}.Outline()
	equal(t, fmt.Sprint(err), `the Dockerfile has no stage "nope"; it has: tools, unused, child`)
}

const heredocs = `# syntax=docker/dockerfile:1
FROM base
ARG WHO=you
RUN <<END
echo one \
  two
END
RUN <<-END
	#!/usr/bin/python3
	print(1)
END
RUN cat <<A >a && \
    cat <<B
a
A
b
B
COPY <<plain <<'raw' /etc/
"$WHO" \$WHO
plain
$WHO
raw
`

func TestHeredocsInEveryEncoding(t *testing.T) {
	crlf := strings.ReplaceAll(heredocs, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for name, text := range map[string]string{"plain": heredocs, "CRLF and BOM": "\ufeff" + crlf, "UTF-16": wide} {
		t.Run(name, func(t *testing.T) {
			steps := compile(t, File{Text: []byte(text)})[0].Steps
			equal(t, steps[1].Run.Args, []string{"/bin/sh", "-c", "echo one \\\n  two\n"})
			equal(t, steps[2].Run.Script, "#!/usr/bin/python3\nprint(1)\n")
			equal(t, steps[3].Run.Args[2], "cat <<A >a &&     cat <<B\na\nA\nb\nB")
			equal(t, steps[4].Copy.Inline, []plan.InlineFile{{Name: "plain", Contents: "\"you\" $WHO\n"}, {Name: "raw", Contents: "$WHO\n"}})
		})
	}
}

func TestRefusalsNeedNoImageAndNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "line 1: file with no instructions",
		"ARG A":                               "has no FROM",
		"RUN true":                            "line 1: only ARG may come before",
		"FROM $NOTHING":                       "line 1: $NOTHING is empty",
		"FROM a AS x\nFROM b AS x":            `line 2: an earlier stage is named "x"`,
		"FROM a\n\nRUM true":                  "line 3: unknown instruction: RUM (did you mean RUN?)",
		"FROM a\nRUN <<END\ntrue":             "line 2: unterminated heredoc",
		"FROM a\nRUN []":                      "line 2: RUN needs a command",
		"FROM a\nONBUILD RUN true":            "line 2: ONBUILD is not supported",
		"FROM a\nADD http://127.0.0.1/a /":    "line 2: http://127.0.0.1/a is not a file of the context",
		"FROM a\nADD git@localhost:a.git /":   "line 2: git@localhost:a.git is not a file",
		"FROM a\nCOPY --parents a/b /":        "line 2: COPY --parents",
		"FROM a\nCOPY --chmod=999 a /":        "line 2: --chmod takes",
		"FROM a\nCOPY --chmod=77777 a /":      "line 2: --chmod takes",
		"FROM a\nCOPY --from=3 a /":           "line 2: there is no stage 3",
		"FROM a AS x\nCOPY --from=x a /":      "line 2: the stages need each other",
		"FROM a\nRUN --network=none true":     "line 2: RUN --network=none",
		"FROM a\nRUN --mount=type=ssh true":   "line 2: RUN --mount=type=ssh",
		"F\x00R\x00O\x00M\x00":                "save it as UTF-8",
		"FROM a\nENV A=xx\n" + doubling:       "the variables are over the limit",
		"FROM a\nENV A=" + long + replacement: "line 3: the variables expand to over",
	} {
		if _, err := (File{Text: []byte(text)}).Outline(); err == nil || !strings.Contains(err.Error(), want) || fault.KindOf(err) != fault.Invalid {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

var (
	doubling = strings.Repeat("ENV A=$A$A\n", 60)
	long     = strings.Repeat("x", 30_000)
)

const replacement = "\nLABEL a=${A//x/${A//x/$A}}"

func TestImagesAreCheckedByLine(t *testing.T) {
	_, err := File{Text: []byte("FROM base\nCOPY --from=other a /")}.Compile(configOf)
	equal(t, fmt.Sprint(fault.KindOf(err), " ", err), `not_found line 2: there is no image "other"`)
	_, err = File{Text: []byte("FROM --platform=linux/mips base")}.Compile(configOf)
	equal(t, fmt.Sprint(err), "line 1: this server builds only for linux/"+runtime.GOARCH+", not linux/mips; remove --platform")
	compile(t, File{Text: []byte("FROM --platform=$BUILDPLATFORM base")})
}

func TestUnusedArgs(t *testing.T) {
	f := File{Text: []byte("ARG A\nFROM base\nARG B"), Args: map[string]string{"A": "", "B": "", "C": "", "no_proxy": ""}}
	equal(t, f.UnusedArgs(), []string{"C"})
}

func FuzzCompile(f *testing.F) {
	f.Add([]byte(stages))
	f.Add([]byte(heredocs))
	f.Add([]byte("FROM base\nRUN --mount=type=cache,target=/a,mode=700 --mount=from=base,target=b x\nADD --chmod=u+x a ${b:-c}"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if p, err := (File{Text: text}).Compile(configOf); err == nil && len(p) == 0 || err != nil && fault.KindOf(err) == fault.Internal {
			t.Fatalf("got %d stages and %v", len(p), err)
		}
	})
}
