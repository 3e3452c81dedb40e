package interpreter

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

const (
	rLanguage     = "r"
	maxKernelspec = 64 << 10
)

// kernelspec is how an installed Jupyter kernel describes itself.
type kernelspec struct {
	Argv      []string          `json:"argv"`
	Language  string            `json:"language"`
	Env       map[string]string `json:"env"`
	Interrupt string            `json:"interrupt_mode"`

	dir string
}

// kernelspecs returns those that the kernels' user can read, in Jupyter's order.
func kernelspecs(s *settings) (specs []kernelspec) {
	roots := append(filepath.SplitList(s.env["JUPYTER_PATH"]),
		filepath.Join(s.user.Home, ".local/share/jupyter"), filepath.Join(s.owner.Home, ".local/share/jupyter"),
		"/usr/local/share/jupyter", "/usr/share/jupyter")
	_ = s.user.Do(func() error { // without the user there are none
		for _, root := range roots {
			entries, _ := os.ReadDir(filepath.Join(root, "kernels")) // most are missing
			for _, entry := range entries {
				if spec, ok := readKernelspec(filepath.Join(root, "kernels", entry.Name())); ok {
					specs = append(specs, spec)
				}
			}
		}
		return nil
	})
	return specs
}

func readKernelspec(dir string) (spec kernelspec, ok bool) {
	f, err := os.OpenFile(filepath.Join(dir, "kernel.json"), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return spec, false
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return spec, false
	}
	err = json.NewDecoder(io.LimitReader(f, maxKernelspec)).Decode(&spec)
	spec.dir, spec.Language = dir, strings.ToLower(spec.Language)
	return spec, err == nil && len(spec.Argv) > 0
}

// findKernelspec looks for a language, and then for a kernel of that name, such as a virtual
// environment's.
func findKernelspec(name string, s *settings) (language, error) {
	specs := kernelspecs(s)
	known := []string{python, javascript, typescript, bash}
	for _, spec := range specs {
		if spec.Language == name {
			return language{name, spec.prepare}, nil
		}
		if spec.Language != "" && !slices.Contains(known, spec.Language) {
			known = append(known, spec.Language)
		}
	}
	for _, spec := range specs {
		if strings.EqualFold(filepath.Base(spec.dir), name) {
			return language{name, spec.prepare}, nil
		}
	}
	advice := "install a Jupyter kernel for it"
	if name == rLanguage {
		advice = "run: sudo apt-get install r-cran-irkernel"
	}
	return language{}, failure(wire.CodeNoKernel, "this machine has no kernel for %.64q; choose one of %s, or %s", name, strings.Join(known, ", "), advice)
}

func (spec kernelspec) prepare(k *kernel, cmd *wire.Command) (int, error) {
	j, connection, err := newJupyter(k)
	if err != nil {
		return -1, err
	}
	j.byMessage = spec.Interrupt == "message"
	if spec.Language == rLanguage {
		j.setUp = rSetUp
	}
	fill := strings.NewReplacer("{connection_file}", connection, "{resource_dir}", spec.dir)
	for _, arg := range spec.Argv {
		cmd.Args = append(cmd.Args, fill.Replace(arg))
	}
	for name, value := range spec.Env {
		cmd.Env = append(cmd.Env, name+"="+os.Expand(value, func(name string) string { return k.started.env[name] }))
	}
	return openNull()
}

// rSetUp returns R that undoes the last cell's variables and sets this one's. Go's quoted
// strings are R's too.
func rSetUp(req request) string {
	var code strings.Builder
	code.WriteString(`invisible(local({
old <- getOption("roost.variables", character()); Sys.unsetenv(as.character(names(old)))
if (any(!is.na(old))) do.call(Sys.setenv, as.list(old[!is.na(old)]))
set <- function(name, value) do.call(Sys.setenv, structure(list(value), names = name)); old <- character()
`)
	for _, name := range slices.Sorted(maps.Keys(req.Set)) {
		if value := req.Set[name]; value == nil {
			fmt.Fprintf(&code, "Sys.unsetenv(%q)\n", name)
		} else {
			fmt.Fprintf(&code, "set(%q, %q)\n", name, *value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(req.Once)) {
		fmt.Fprintf(&code, "old[%[1]q] <- Sys.getenv(%[1]q, NA); set(%[1]q, %[2]q)\n", name, req.Once[name])
	}
	code.WriteString("options(roost.variables = old)\n}))")
	return code.String()
}
