//go:build unix

package cli

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestOnlyAWebPageIsOpened(t *testing.T) {
	dir := t.TempDir()
	browser, opened := filepath.Join(dir, "browser"), filepath.Join(dir, "opened")
	if err := os.WriteFile(browser, []byte("#!/bin/sh\nprintf %s \"$1\" >"+opened+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Mkfifo(opened, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("BROWSER", browser)
	for _, link := range []string{"file:///etc/hostname", "--help", "program.exe", "https:program"} {
		if openBrowser(link) {
			t.Fatalf("%s was opened", link)
		}
	}
	const link = "https://roost.example/.roost/login"
	if !openBrowser(link) {
		t.Fatal("the browser did not start")
	}
	if got, err := os.ReadFile(opened); string(got) != link {
		t.Errorf("the browser got %q, %v", got, err)
	}
}
