package machine

import (
	"strings"
	"testing"
)

func TestImageNameRule(t *testing.T) {
	for _, name := range []string{"a", "3", "alpine:3.20", "registry.example:5000/team/app:V_1", "app@sha256:00ff", strings.Repeat("a", 255)} {
		if err := CheckImageName(name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{"", ".", "..", "a/../b", "/a", "a/", "a//b", "-a", "a b", "a\n", "café", "a%2Fb", strings.Repeat("a", 256)} {
		wantInvalid(t, CheckImageName(name), "not a valid image name")
	}
	for _, name := range []string{"base", "dev"} {
		wantInvalid(t, CheckImageName(name), "built-in")
	}
	if err := CheckImageName("code-interpreter"); err != nil { // organizations may have one by that name
		t.Error(err)
	}
}
