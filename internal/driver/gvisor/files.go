package gvisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// files names what the driver keeps in a machine's run directory.
type files string

func (f files) path(name string) string { return filepath.Join(string(f), name) }

func (f files) state() string     { return f.path("runsc") }
func (f files) control() string   { return f.path("runsc/runsc-" + container + ".sock") }
func (f files) errorLog() string  { return f.path("error.log") }
func (f files) panicLog() string  { return f.path("panic.log") }
func (f files) gofer() string     { return f.path("gofer.process") }
func (f files) sandbox() string   { return f.path("sandbox.process") }
func (f files) pid() string       { return f.path("sandbox.pid") }
func (f files) pauseMark() string { return f.path("pause") }
func (f files) devices() string   { return f.path("devices.json") }
func (f files) emptyRoot() string { return f.path("empty") }

// waitingMark is there until the guest may run, and startingMark from then until it does.
func (f files) waitingMark() string  { return f.path("waiting") }
func (f files) startingMark() string { return f.path("starting") }

func (f files) containerState() string {
	return f.path("runsc/" + container + "_sandbox:" + container + ".state")
}

// forgetRuntime removes what is left of a spare that was given up.
func (f files) forgetRuntime() (err error) {
	if !exists(f.waitingMark()) {
		return nil
	}
	for _, path := range []string{f.state(), f.errorLog(), f.panicLog(), f.gofer(), f.sandbox(), f.pid()} {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

// lastWords returns what runsc logged, to follow an error message.
func (f files) lastWords() string {
	var words strings.Builder
	log, _ := os.ReadFile(f.errorLog()) // neither log need exist
	for line := range strings.Lines(string(log)) {
		var entry struct{ Msg, Level string }
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Level == "error" {
			fmt.Fprintf(&words, ": %.2000s", entry.Msg)
		}
	}
	if trace, _ := os.ReadFile(f.panicLog()); len(trace) > 0 {
		fmt.Fprintf(&words, ": %.2000s", trace)
	}
	return words.String()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
