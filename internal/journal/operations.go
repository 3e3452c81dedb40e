package journal

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/fault"
)

// operations has those that entries are given, by their first word. docs/audit.md lists
// them, but for the reads, which are recorded only when they are refused.
var operations = map[string][]string{
	"audit":        {"list"},
	"backup":       {"status", "verify", "collect"},
	"checkpoint":   {"create", "restore", "diff", "delete", "get", "list"},
	"code":         {"run", "create_context", "list_contexts", "restart_context", "delete_context"},
	"command":      {"run"},
	"connector":    {"create", "update", "authorize", "complete", "delete", "use", "get", "list"},
	"egress":       {"set", "edit", "clear", "set_default", "edit_default", "clear_default", "get", "get_default", "list"},
	"event":        {"list"},
	"file":         {"read", "write", "list", "stat", "mkdir", "delete", "rename", "copy", "chmod", "chown", "watch", "read_tree", "write_tree", "transfer"},
	"image":        {"pull", "import", "build", "save", "delete", "get", "list"},
	"journal":      {"dropped"},
	"limits":       {"set", "get"},
	"login":        {"start", "approve", "deny"},
	"machine":      {"create", "fork", "update", "resize", "pause", "hibernate", "wake", "stop", "restart", "upgrade", "destroy", "check", "get", "list", "stats", "history", "backup", "offload", "export", "import", "move"},
	"member":       {"add", "set_role", "remove", "join", "list"},
	"metrics":      {"get"},
	"network":      {"create", "join", "leave", "delete", "list"},
	"node":         {"token", "drain", "undrain", "failover", "remove", "list"},
	"oauth":        {"approve", "deny", "replay"},
	"org":          {"create", "delete", "get"},
	"port":         {"proxy", "listen", "list", "watch", "publish", "unpublish", "list_published"},
	"privileges":   {"set", "clear", "get"},
	"resources":    {"set", "clear", "get"},
	"sandbox":      {"create", "connect", "set_timeout", "pause", "fork", "kill", "get", "list", "metrics", "logs"},
	"secret":       {"create", "update", "delete", "get", "list"},
	"service":      {"set", "list", "get", "start", "stop", "restart", "signal", "logs", "delete"},
	"session":      {"list", "attach", "kill"},
	"share":        {"create", "revoke", "list"},
	"shell_link":   {"create", "revoke", "list"},
	"sign_in_link": {"create"},
	"ssh":          {"connect"},
	"ssh_key":      {"add", "delete", "list"},
	"storage":      {"get"},
	"task":         {"set", "delete", "list"},
	"template":     {"request", "upload", "build", "snapshot", "tag", "untag", "update", "delete", "get", "list", "logs"},
	"token":        {"create", "revoke", "list"},
	"url":          {"visit"},
	"usage":        {"get"},
	"user":         {"sign_in", "sign_out"},
	"volume":       {"create", "attach", "detach", "delete", "get", "list"},
	"webhook":      {"create", "test", "delete", "list"},
}

// Operations returns what a Filter can ask for: each first word, and after it its operations.
func Operations() (names []string) {
	for _, subject := range slices.Sorted(maps.Keys(operations)) {
		names = append(names, subject)
		for _, verb := range operations[subject] {
			names = append(names, subject+"."+verb)
		}
	}
	return names
}

// Ways returns the ways in.
func Ways() []string {
	return []string{ViaAPI, ViaSSH, ViaMCP, ViaConsole, ViaSocket, ViaURL, ViaConnector, ViaOAuth, ViaE2B}
}

// CheckWords refuses a filter's operation or way in if there is no such thing, since to
// find nothing would say that nothing happened. It takes any that the organization's log
// has above the filter's After, which another version may have written.
func (j *Journal) CheckWords(ctx context.Context, org string, f Filter) error {
	for _, word := range []struct {
		alone   Filter
		mistake error
	}{
		{Filter{Operation: f.Operation, After: f.After, Limit: 1}, checkOperation(f.Operation)},
		{Filter{Via: f.Via, After: f.After, Limit: 1}, checkWay(f.Via)},
	} {
		if word.mistake == nil {
			continue
		}
		found, _, err := j.Entries(ctx, org, word.alone)
		if err != nil {
			return err
		} else if len(found) == 0 {
			return word.mistake
		}
	}
	return nil
}

func checkOperation(text string) error {
	subject, verb, whole := strings.Cut(stemOf(text), ".")
	switch verbs := operations[subject]; {
	case stemOf(text) == "":
	case verbs == nil:
		return fault.New(fault.Invalid, "there is no operation %.60q; an operation is like machine.create, and begins with one of: %s",
			text, strings.Join(slices.Sorted(maps.Keys(operations)), ", "))
	case whole && !slices.Contains(verbs, verb):
		return fault.New(fault.Invalid, "there is no operation %.60q; give %s alone, or with a dot and one of: %s",
			text, subject, strings.Join(verbs, ", "))
	}
	return nil
}

func checkWay(text string) error {
	if text == "" || slices.Contains(Ways(), strings.ToLower(text)) {
		return nil
	}
	return fault.New(fault.Invalid, "there is no way in called %.60q; use one of: %s", text, strings.Join(Ways(), ", "))
}
