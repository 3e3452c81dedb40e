package journal

import "testing"

func TestTheAuditLogGetsOnlyALinesProgram(t *testing.T) {
	for line, want := range map[string]string{
		"":                            "",
		"  git-upload-pack 'app.git'": "git-upload-pack",
		"~/bin/deploy.sh\nsecret":     "~/bin/deploy.sh",
		"TOKEN=secret make":           "TOKEN…",
		"login<<<secret":              "login…",
		"'secret'":                    "…",
	} {
		if got := ProgramOf(line); got != want {
			t.Errorf("%q gives %q, want %q", line, got, want)
		}
	}
}
