package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/roostvm/roost/client"
)

func TestEveryCommandAndFlagIsAllowedOrRefusedOverSSH(t *testing.T) {
	const where = "in overssh_list.go, put it in one of sshAllowed and sshRefused"
	known := map[string]bool{}
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		path := pathOf(cmd)
		flags, allowed := sshAllowed[path]
		if known[path] = true; allowed == (sshRefused[path] != "") {
			t.Errorf("%s: %s", cmd.CommandPath(), where)
		}
		if !allowed {
			return
		}
		listed := strings.Fields(strings.ReplaceAll(flags, "=-", ""))
		for _, name := range listed {
			if cmd.LocalFlags().Lookup(name) == nil {
				t.Errorf("%s has no --%s", cmd.CommandPath(), name)
			}
		}
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if known[flagPath(cmd, flag)] = true; slices.Contains(listed, flag.Name) == (sshRefused[flagPath(cmd, flag)] != "") {
				t.Errorf("%s --%s: %s", cmd.CommandPath(), flag.Name, where)
			}
		})
		for _, child := range cmd.Commands() {
			check(child)
		}
	}
	check(newRoot(Options{}))
	for _, list := range []map[string]string{sshAllowed, sshRefused} {
		for path := range list {
			if !known[path] {
				t.Errorf("%q is listed, but there is no such command or flag", path)
			}
		}
	}
}

// runOverSSH runs a line with the lists alone, in a process that could read the host.
func runOverSSH(t *testing.T, line string) (string, error) {
	t.Helper()
	host := &cobra.Command{Use: "serve", Run: func(*cobra.Command, []string) { t.Error("serve ran") }}
	root := newSSHRoot(Options{Host: []*cobra.Command{host}})
	var out strings.Builder
	root.SetOut(&out)
	root.SetErr(io.Discard)
	root.SetArgs(append([]string{}, strings.Fields(line)...))
	connect := func(org string) (*client.Client, error) { return nil, errors.New("connected to " + org + ".") }
	if strings.HasPrefix(line, "policy set") {
		connect = func(string) (*client.Client, error) { return client.New("http://127.0.0.1:1", "") }
	}
	err := root.ExecuteContext(context.WithValue(t.Context(), connectKey{}, connect))
	return out.String(), err
}

func TestOverSSHNothingOfTheHostIsUsed(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{selectionFile: "web", "env": "A=1", "policy": `{"rules":[]}`} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("ROOST_ORG", "other")
	for line, want := range map[string]string{
		"list":                         "connected to .",
		"list --org Acme":              "connected to acme.",
		"info":                         "NAME is missing",
		"serve":                        "serve is not available over SSH",
		"cp web:a b":                   "scp",
		"--org acme proxy web 80":      "ssh -N -L",
		"tokens create x":              "token is not available over SSH",
		"image pull alpine":            "image pull is not available over SSH",
		"port publish web 80":          "port publish is not available over SSH",
		"ssh-key add -":                "ssh-key add is not available over SSH",
		"__complete cp ./":             "not available over SSH",
		"__completeNoDesc cp ./":       "not available over SSH",
		"completion bash":              "unknown command",
		"list --config env":            "not available over SSH",
		"--url=http://127.0.0.1:1 df":  "not available over SSH",
		"usage --all-orgs":             "not available over SSH",
		"create web --env-file env":    "give -",
		"create web --policy policy":   "give -",
		"policy set web policy":        "give -",
		"policy set --default policy":  "give -",
		"image import policy":          "give -",
		"console web --env-file=env":   "use --env",
		"exec web --env-file env -- a": "give -",
	} {
		if _, err := runOverSSH(t, line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestHelpOverSSHHasOnlyWhatIsAvailable(t *testing.T) {
	for line, c := range map[string]struct{ has, lacks []string }{
		"":             {[]string{"  create ", "  exec ", "--org"}, []string{"  cp ", "  serve ", "  login ", "completion", "--token", "This host"}},
		"image --help": {[]string{"  import "}, []string{"  pull ", "image pull", "image build"}},
		"help cp":      {[]string{"scp"}, []string{"--recursive"}},
	} {
		out, err := runOverSSH(t, line)
		has := func(text string) bool { return strings.Contains(out, text) }
		if err != nil || slices.ContainsFunc(c.lacks, has) || slices.ContainsFunc(c.has, func(text string) bool { return !has(text) }) {
			t.Errorf("%q gave %v and:\n%s", line, err, out)
		}
	}
}

func TestWordsAreSplitAsByAShell(t *testing.T) {
	sh, err := exec.LookPath("sh")
	if err != nil {
		t.Skip("this host has no sh")
	}
	for _, line := range []string{
		" a  b\tc \n", `'' "" a''b`, `"a\.b\n" 'a\b' a\ b\n`, `"\"\\\$x" 'it'"'"'s' \'`, "'a\nb' c\\\nd \"e\\\nf\"", `'a;b|c' "(x) > y" \&`, "é '\xff'", `a\`,
	} {
		out, err := exec.Command(sh, "-c", `printf '%s\0' `+strings.TrimLeft(line, " ")).Output()
		got, splitErr := splitWords(line)
		if want := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00"); err != nil || splitErr != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v; sh gives %q, %v", line, got, splitErr, want, err)
		}
	}
	if got, err := splitWords(`$HOME ~ * "$(id)" #x`); err != nil || !slices.Equal(got, []string{"$HOME", "~", "*", "$(id)", "#x"}) {
		t.Errorf("something was expanded: %q, %v", got, err)
	}
	for _, line := range []string{"list; id", "list | cat", "list > f", "a && b", "a `id`", "a $(id)", "list\nid", `a 'b`, `a "b\"`, `a $'b\n'`} {
		if got, err := splitWords(line); err == nil {
			t.Errorf("%q was taken for %q", line, got)
		}
	}
}
