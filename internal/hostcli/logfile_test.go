package hostcli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
)

func openLog(t *testing.T) *os.File {
	t.Helper()
	file, err := os.OpenFile(filepath.Join(t.TempDir(), "server.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func logText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestLogKeepsItsLatestTwoFiles(t *testing.T) {
	file := openLog(t)
	for i := range 8 {
		fmt.Fprintf(logFile{file, file.Name(), 20}, "record %d\n", i)
	}
	fmt.Fprintln(file, "a panic")
	if got := logText(t, file.Name()+".1") + "|" + logText(t, file.Name()); got != "record 3\nrecord 4\nrecord 5\n|record 6\nrecord 7\na panic\n" {
		t.Errorf("the files hold %q", got)
	}
}

func TestLogLeavesAnotherFileAlone(t *testing.T) {
	file, other := openLog(t), openLog(t)
	for range 8 {
		fmt.Fprintln(logFile{file, other.Name(), 20}, "a record")
	}
	if got := logText(t, file.Name()); got != strings.Repeat("a record\n", 8) {
		t.Errorf("the file holds %q", got)
	}
}

func TestLogRecordIsOneShortLine(t *testing.T) {
	file := openLog(t)
	const text = "a\nlevel=ERROR\r\x1b[2J\u2028\u202e\xff"
	serverLog(file, file.Name()).Warn(text, "path", text, "error", errors.New(text+strings.Repeat("x", 1<<20)))
	line := strings.TrimSuffix(logText(t, file.Name()), "\n")
	if strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) || len(line) > 2*maxLogValue || strings.Count(line, `a\nlevel`) != 3 {
		t.Errorf("the log has %d bytes: %.300q", len(line), line)
	}
}
