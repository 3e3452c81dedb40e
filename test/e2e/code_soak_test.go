//go:build soak

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSoakInterpretersStartWarmOnVM(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Isolation: "vm", Interpreter: true})
	b := testFirstCreatesShareAWarmUp(t, s)
	testPlotsBecomeImages(t, b)
	b.hibernate()
	must(t, s.Server.Server.Restart())
	b.fork("copy").wantValue("", "s[1] = 10; int(s.sum())", "11")
	b.wantValue("", "int(s.sum())", "5")
}

func TestSoakAFullBootCacheLeavesTheKernelCold(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Interpreter: true})
	const kept = 8
	for i := range kept + 1 {
		b := s.createWith(fmt.Sprint("m", i), client.MachineOptions{Image: image.Interpreter, Processes: 1000 + i})
		b.wantValue("", isWarm, map[bool]string{true: "True", false: "False"}[i < kept])
		b.destroy()
	}
}

func TestSoakAWarmUpThatHangsStillGivesMachines(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Interpreter: true})
	stuck, _ := s.build("stuck", "FROM code-interpreter\nUSER root\n"+
		"RUN echo 'import time; time.sleep(9999)' >/usr/lib/python3/dist-packages/pandas/__init__.py\n", client.BuildOptions{})
	s.standIn(stuck.Digest)
	for _, name := range []string{"first", "second"} {
		b := s.box(name)
		must(t, b.createWarm())
		b.want("hostname", name)
		b.wantValue("", "1 + 1", "2")
	}
	if n := strings.Count(s.Log(), "cannot keep this boot"); n != 1 {
		t.Errorf("%d warm-ups failed, want 1", n)
	}
}
