package console

import (
	"io/fs"
	"regexp"
	"testing"
)

// The styles are joined, so two pages that define one class each get the other's too.
func TestNoTwoPagesDefineOneClass(t *testing.T) {
	names, err := fs.Glob(static, "static/css/5-*.css")
	if err != nil || len(names) == 0 {
		t.Fatalf("the pages' styles are %q, %v", names, err)
	}
	definition, definedIn := regexp.MustCompile(`(?m)^\.([\w-]+)( \w+)? \{`), map[string]string{}
	for _, name := range names {
		text, err := static.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range definition.FindAllStringSubmatch(string(text), -1) {
			if other, ok := definedIn[match[1]]; ok && other != name {
				t.Errorf("both %s and %s define .%s", other, name, match[1])
			}
			definedIn[match[1]] = name
		}
	}
}
