//go:build slow

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/image/imagetest"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowMusl(t *testing.T) { on(t, "gvisor", testMusl) }

// testMusl runs a program that is linked to musl, and asks its resolver.
func testMusl(t *testing.T, s *site) {
	program := filepath.Join(t.TempDir(), "resolve")
	compile := exec.Command("sh", "-c", `scripts/need-packages.sh musl-gcc=musl-tools </dev/null && musl-gcc -x c -o "$0" -`, program)
	compile.Dir, compile.Stdin = roosttest.Parts(t).Checkout, strings.NewReader(`#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
int main(int argc, char **argv) { return puts(inet_ntoa(*(struct in_addr *)gethostbyname(argv[1])->h_addr)) < 0; }`)
	if out, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	const loader = "lib/ld-musl-x86_64.so.1"
	layer := []imagetest.Entry{imagetest.Dir("lib")}
	for name, from := range map[string]string{"bin/resolve": program, loader: "/" + loader} {
		data, err := os.ReadFile(from)
		must(t, err)
		layer = append(layer, imagetest.File(name, string(data)).WithMode(0o755))
	}
	s.createFrom("musl", imagetest.Busybox(t, layer), client.MachineOptions{}).want("resolve musl; id -un; pwd", "127.0.1.1\nroot\n/root")
}
