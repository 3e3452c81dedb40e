//go:build slow

package install

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// TestSlowOtherPlatformsCompile checks the types of roost's own code, which takes
// seconds where compiling its dependencies for each platform takes minutes.
func TestSlowOtherPlatformsCompile(t *testing.T) {
	checkout, err := filepath.Abs("../..")
	must(t, err)
	for platform, programs := range map[string]string{
		"darwin/arm64":  "./cmd/roost",
		"darwin/amd64":  "./cmd/roost",
		"windows/amd64": "./cmd/roost",
		"linux/arm64":   "./cmd/...",
	} {
		t.Run(platform, func(t *testing.T) {
			goos, goarch, _ := strings.Cut(platform, "/")
			loaded, err := packages.Load(&packages.Config{
				Mode: packages.LoadAllSyntax&^packages.NeedTypesInfo | packages.NeedModule,
				Dir:  checkout,
				Env:  append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=0"),
				ParseFile: func(files *token.FileSet, name string, text []byte) (*ast.File, error) {
					file, err := parser.ParseFile(files, name, text, parser.SkipObjectResolution)
					if err == nil && !strings.HasPrefix(name, checkout+"/") {
						dropBodies(file)
					}
					return file, err
				},
			}, programs)
			must(t, err)
			checked := 0
			for p := range packages.Postorder(loaded) {
				own := p.Module != nil && p.Module.Main
				if own && len(p.Syntax) > 0 {
					checked++
				}
				for _, problem := range p.Errors {
					if own || problem.Kind != packages.TypeError { // without bodies, imports are unused
						t.Error(problem)
					}
				}
			}
			if checked < 3 {
				t.Errorf("only %d of roost's packages were checked", checked)
			}
		})
	}
}

func dropBodies(file *ast.File) {
	for _, declaration := range file.Decls {
		if f, ok := declaration.(*ast.FuncDecl); ok && f.Body != nil {
			f.Body.List = nil
		}
	}
}
