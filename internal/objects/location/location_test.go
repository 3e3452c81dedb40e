package location

import (
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/fault"
)

func TestParse(t *testing.T) {
	const pasted = " S3://backups/a/b/?region=eu-west-1&credentials=role\n"
	for text, want := range map[string]Location{
		"s3://backups":                {Scheme: "s3", Bucket: "backups"},
		pasted:                        {Scheme: "s3", Bucket: "backups", Prefix: "a/b/", Region: "eu-west-1", Role: true},
		"https://store.test/backups/": {Scheme: "https", Host: "store.test", Bucket: "backups"},
		"http://key:a/b+c@d%25@[::1]:9000/backups/x": {Scheme: "http", Host: "[::1]:9000", Bucket: "backups", Prefix: "x/", Key: "key", Secret: "a/b+c@d%"},
	} {
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("%q gives %#v, %v", text, got, err)
		}
	}
}

func TestRefusalsNameTheCauseAndNotTheSecret(t *testing.T) {
	for text, cause := range map[string]string{
		"":                                       "must start",
		"key:hush@host/backups":                  "must start",
		"http://key:hush/backups":                "malformed",
		"http://hush@host/backups":               "key and a secret",
		"http://key:hush%@host/backups":          "%25",
		"http://key:hush@host":                   "bucket",
		"http://key:hush@host:99999/backups":     "port",
		"s3://key:hush@backups:9000":             "bucket",
		"s3://backups/a/../b":                    "prefix",
		"s3://backups/a//b":                      "prefix",
		"s3://backups?secret=hush":               "only the parameters",
		"s3://backups?region=a&region=b":         "repeats",
		"s3://key:hush@backups?credentials=role": "both",
	} {
		_, err := Parse(text)
		if fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q gives %v, want %q", text, err, cause)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("s3://backups/a?region=b")
	f.Add("https://key:secret@host:1/backups/a")
	f.Fuzz(func(t *testing.T, text string) {
		l, err := Parse(text)
		if err == nil && (l.Bucket == "" || strings.Contains(l.String(), "@") || strings.Contains("/"+l.Prefix, "/../")) {
			t.Errorf("%q gives %#v", text, l)
		}
	})
}
