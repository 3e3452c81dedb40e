package commands

import (
	"strconv"
	"strings"
	"testing"
)

func TestCommandsAreBoundedForOneAndForAll(t *testing.T) {
	var r Runner
	var releases []func()
	for i := range maxChildren {
		release, err := r.admit(strconv.Itoa(i / maxOfOne))
		if err != nil {
			t.Fatalf("command %d: %v", i, err)
		}
		releases = append(releases, release)
		if i+1 != maxOfOne {
			continue
		}
		if _, err := r.admit("0"); err == nil || !strings.Contains(err.Error(), "you have 32") {
			t.Errorf("one more of one user gave %v", err)
		}
	}
	if _, err := r.admit("another"); err == nil || !strings.Contains(err.Error(), "the server has 128") {
		t.Errorf("one more in all gave %v", err)
	}
	for _, release := range releases {
		release()
	}
	if r.total != 0 || len(r.running) != 0 {
		t.Errorf("%d and %v are left", r.total, r.running)
	}
}
