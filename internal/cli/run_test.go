package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func TestCodeIsReadAsAnyEditorSavesIt(t *testing.T) {
	for name, file := range map[string]string{
		"plain":    "é\nx\n",
		"marked":   "\xef\xbb\xbfé\r\nx\r\n",
		"UTF-16":   "\xff\xfe\xe9\x00\r\x00\n\x00x\x00\r\x00\n\x00",
		"UTF-16BE": "\xfe\xff\x00\xe9\x00\n\x00x\x00\n",
	} {
		if got, err := readCode(strings.NewReader(file)); err != nil || got != "é\nx\n" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	if _, err := readCode(strings.NewReader(strings.Repeat("x", maxCodeBytes+1))); err == nil {
		t.Error("code beyond the limit was cut short and taken")
	}
}

func printed(t *testing.T, p codePrinter, events ...client.CodeEvent) (_ codePrinter, stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	p.cmd = &cobra.Command{}
	p.cmd.SetOut(&out)
	p.cmd.SetErr(&errs)
	for _, event := range events {
		if err := p.print(event); err != nil {
			t.Fatal(err)
		}
	}
	return p, out.String(), errs.String()
}

func TestCodeDoesNotSteerTheTerminal(t *testing.T) {
	const wild, tame = "\x1b[31ma\x1b[0m\t\x1b]0;b\a\u009bé\r", "a\t]0;bé\r"
	events := []client.CodeEvent{
		{Stdout: wild}, {Stderr: wild}, {Result: &client.CodeResult{Text: wild}},
		{Exception: &client.CodeException{Name: "E\x1b", Value: "v", Traceback: "at\x1b[1m 1"}},
	}
	p, stdout, stderr := printed(t, codePrinter{}, events...)
	if stdout != tame+"\n"+tame+"\n" || stderr != tame+"at 1\nE: v\n" || !p.raised {
		t.Errorf("a terminal got %q and %q", stdout, stderr)
	}
	if _, stdout, _ := printed(t, codePrinter{rawOut: true}, events[0]); stdout != wild {
		t.Errorf("a pipe got %q", stdout)
	}
}

func TestImagesReplaceNoFile(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	if err := os.WriteFile(at("image-1.png"), []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(at("elsewhere"), at("image-2.png")); err != nil {
		t.Fatal(err)
	}
	figure := client.CodeEvent{Result: &client.CodeResult{Text: "<Figure>", PNG: []byte("new")}}
	_, stdout, stderr := printed(t, codePrinter{images: &imageFiles{dir: dir}}, figure, client.CodeEvent{Result: &client.CodeResult{SVG: "<svg/>"}})
	if stdout != "" || stderr != "Saved "+at("image-3.png")+"\nSaved "+at("image-4.svg")+"\n" {
		t.Errorf("printed %q and %q", stdout, stderr)
	}
	for name, want := range map[string]string{"image-1.png": "mine", "elsewhere": "", "image-3.png": "new", "image-4.svg": "<svg/>"} {
		if got, _ := os.ReadFile(at(name)); string(got) != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}

	p, _, _ := printed(t, codePrinter{images: &imageFiles{dir: dir, count: maxSavedImages}}, figure)
	if left, _ := os.ReadDir(dir); p.unsaved == nil || len(left) != 4 {
		t.Errorf("beyond the limit: %v, and %d files", p.unsaved, len(left))
	}
	if _, _, stderr := printed(t, codePrinter{}, figure); !strings.Contains(stderr, "not saved over SSH") {
		t.Errorf("over SSH: %q", stderr)
	}
}
