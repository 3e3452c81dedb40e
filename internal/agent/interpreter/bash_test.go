package interpreter

import (
	"strings"
	"testing"
	"time"
)

func TestBashKeepsItsStateThroughAnyCell(t *testing.T) {
	b := newBench(t, time.Hour)
	b.want(bash, `cd /tmp; n=1; declare -A m=([k]=v); f() { echo "$PWD $n ${m[k]}"; }; alias g=f`, "")
	for _, c := range []struct{ code, want, stderr string }{
		{"", "", ""},
		{"echo 'it''s' \"!x\" # no newline", "its !x\n", ""},
		{"cat <<END\n\tżółw\nEND\nprintf %s end", "\tżółw\nend", ""},
		{"false; echo on", "on\n", ""},
		{"echo no >&2; (exit 3)", "!ExitStatus: 3", "no\n"},
		{"nothing-such", "!ExitStatus: 127", "not found"},
		{"if (", "!ExitStatus: 2", "syntax error"},
		{"echo 'open", "!ExitStatus: 2", "EOF"},
		{"cat; read -r line; echo $?", "1\n", ""},
		{"exit", "", ""},
		{"h() { while :; do exit 4; done; }; h; echo unreached", "!ExitStatus: 4", ""},
		{"(exit 5); echo $? $(exit 6; echo unreached)", "5\n", ""},
		{"return 7", "!ExitStatus: 7", ""},
		{"set -euo pipefail; h() { false | true; echo unreached; }; h || :; h; echo unreached", "unreached\n!ExitStatus: 1", ""},
		{"false | true; echo $? $unset", "0\n", ""},
		{"set -e; [ a = b ] && echo no", "!ExitStatus: 1", ""},
		{"set -u; echo $unset; echo unreached", "!ExitStatus: 1", "unbound"},
		{"set -x; :", "", "+ :"},
		{"exec >/dev/null 2>&1 3</dev/null; echo lost", "", ""},
		{"PS1='> '; sleep 9999 & echo started", "started\n", ""},
		{"ls /proc/self/fd | grep -c '[0-9][0-9]'; true", "0\n", ""},
		{"echo " + strings.Repeat("x", 1<<20) + " | wc -c", "1048577\n", ""},
	} {
		if o := b.want(bash, c.code, c.want); !strings.Contains(o.stderr, c.stderr) || c.stderr == "" && o.stderr != "" {
			t.Errorf("%.80s: stderr is %q, want %q", c.code, o.stderr, c.stderr)
		}
		if o := b.want(bash, "g", "/tmp 1 v\n"); o.stderr != "" {
			t.Errorf("after %.80s: stderr is %q", c.code, o.stderr)
		}
	}
	for _, endless := range []string{"echo; sleep 9999; n=2", "h() { echo; while :; do :; done; }; while :; do h; done", "yes"} {
		b.abandon(bash, endless)
		b.want(bash, "echo $n", "1\n")
	}
}

func TestBashTakesVariables(t *testing.T) {
	b := newBench(t, time.Hour)
	const show = `sh -c 'echo "$MACHINE|$ONCE|$own|$NEW"'`
	b.want(bash, "own=mine", "")
	b.want(bash, show, "cell|a 'b'\n$c|x|\n", "MACHINE=cell", "ONCE=a 'b'\n$c", "own=x")
	b.want(bash, show+"; echo $own", "first|||\nmine\n")
	b.arrive(true, "NEW=new", "not.a.name=1")
	b.want(bash, show, "|||new\n")

	b.want(bash, "RANDOM=1; first=$RANDOM; RANDOM=1", "")
	b.arrive(true)
	b.want(bash, "echo $((RANDOM == first))", "1\n")
}
