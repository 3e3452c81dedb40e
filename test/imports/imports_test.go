package imports

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
)

const module = "github.com/roostvm/roost/"

// layers gives every package a place, from the top. A name covers the packages
// below it too, and a package imports only from its own layer or a later one.
var layers = [][]string{
	{"cmd", "tools", "test", "internal/driver/drivertest"},
	{"internal/roosttest", "internal/devserver", "internal/devhost", "internal/testnet"},
	{"internal/cli", "internal/hostcli"},
	{"internal/server", "internal/setup", "internal/config"},
	{"internal/frontend"},
	{"internal/sandbox"},
	{"internal/backup", "internal/bench", "internal/catalog", "internal/forward", "internal/relocate", "internal/guard", "internal/relay", "internal/shelllink"},
	{"client"},
	{"internal/machine", "internal/auth", "internal/login", "internal/oauth", "internal/connector", "internal/meter", "internal/metrics", "internal/webhook"},
	{"internal/archive", "internal/cluster", "internal/journal"},
	append([]string{"internal/guest"}, peers...),
	{"internal/agent"},
	{
		"internal/atomicfile", "internal/beneath", "internal/blob", "internal/cgroup", "internal/datadir", "internal/exportfile", "internal/fault",
		"internal/filelock", "internal/hardware", "internal/jsonapi", "internal/link", "internal/objects", "internal/overlay", "internal/parts", "internal/price", "internal/process", "internal/progress",
		"internal/secret", "internal/sshkey", "internal/tartree", "internal/timing", "internal/treediff", "internal/undo", "internal/version", "internal/wire",
	},
}

// peers know nothing of each other.
var peers = []string{"internal/store", "internal/disk", "internal/image", "internal/network", "internal/driver"}

// pkg is a record of "go list", with the module's own packages named as "./path".
type pkg struct {
	ImportPath, Dir         string
	Standard                bool
	Imports, Deps, CgoFiles []string
	own                     bool
}

var goList = sync.OnceValues(func() ([]byte, error) {
	cmd := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,Standard,Imports,Deps,CgoFiles", "./...")
	cmd.Dir, cmd.Stderr = "../..", os.Stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=1") // or files that use cgo are not listed
	return cmd.Output()
})

// load returns the module's packages and all that they depend on.
func load(t *testing.T) map[string]pkg {
	t.Helper()
	out, err := goList()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]pkg{}
	for records := json.NewDecoder(bytes.NewReader(bytes.ReplaceAll(out, []byte(`"`+module), []byte(`"./`)))); records.More(); {
		var p pkg
		if err := records.Decode(&p); err != nil {
			t.Fatal(err)
		}
		if p.own = strings.HasPrefix(p.ImportPath, "./"); p.own {
			// The test cache sees only what this process reads itself.
			if _, err := os.ReadDir(p.Dir); err != nil {
				t.Fatal(err)
			}
		}
		all[p.ImportPath] = p
	}
	return all
}

// within returns the longest of the roots that holds one of the module's packages, or "".
func within(path string, roots ...string) (found string) {
	for _, root := range roots {
		if strings.HasPrefix(path+"/", "./"+root+"/") && len(root) > len(found) {
			found = root
		}
	}
	return found
}

func layerOf(path string) int {
	root := within(path, slices.Concat(layers...)...)
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, root) })
}

// under returns the packages in a directory of the module, of which there must be some.
func under(t *testing.T, all map[string]pkg, root string) (found []pkg) {
	t.Helper()
	for _, p := range all {
		if within(p.ImportPath, root, "internal/driver/drivertest") == root {
			found = append(found, p)
		}
	}
	if len(found) == 0 {
		t.Fatalf("there is no package in %s", root)
	}
	return found
}

func TestImportsPointDown(t *testing.T) {
	all := load(t)
	for _, p := range all {
		if p.own && layerOf(p.ImportPath) < 0 {
			t.Errorf("%s has no place in layers; give it one", p.ImportPath)
		}
		for _, imported := range p.Imports {
			if layer := layerOf(imported); layer >= 0 && layer < layerOf(p.ImportPath) {
				t.Errorf("%s imports %s, which is above it", p.ImportPath, imported)
			}
		}
	}
}

func TestPeersKnowNothingOfEachOther(t *testing.T) {
	all := load(t)
	for _, peer := range peers {
		for _, p := range under(t, all, peer) {
			for _, dep := range p.Deps {
				if other := within(dep, peers...); other != "" && other != peer {
					t.Errorf("%s depends on %s", p.ImportPath, dep)
				}
			}
		}
	}
}

func TestFrontEndsGoThroughMachine(t *testing.T) {
	for _, p := range under(t, load(t), "internal/frontend") {
		self := "internal/frontend/" + strings.Split(p.ImportPath+"/", "/")[3]
		for _, imported := range p.Imports {
			if root := within(imported, self, "internal/frontend", "internal/driver", "internal/store"); root != "" && root != self {
				t.Errorf("%s imports %s", p.ImportPath, imported)
			}
		}
	}
}

func TestAgentHasNothingOfTheServer(t *testing.T) {
	all := load(t)
	shared := []string{"internal/agent", "internal/atomicfile", "internal/beneath", "internal/jsonapi", "internal/link", "internal/overlay", "internal/tartree", "internal/timing", "internal/treediff", "internal/version", "internal/wire"}
	for _, agent := range under(t, all, "cmd/roost-agent") {
		for _, path := range append(agent.Deps, agent.ImportPath) {
			switch dep := all[path]; {
			case path == "net/http", dep.own && within(path, append(shared, "cmd/roost-agent")...) == "":
				t.Errorf("the agent depends on %s", path)
			case !dep.Standard && len(dep.CgoFiles) > 0: // the standard library does without
				t.Errorf("the agent depends on %s, which uses cgo", path)
			}
		}
	}
}

func TestClientImportsNothingInternal(t *testing.T) {
	for _, p := range under(t, load(t), "client") {
		for _, dep := range p.Deps {
			if within(dep, "internal") != "" {
				t.Errorf("%s depends on %s", p.ImportPath, dep)
			}
		}
	}
}
