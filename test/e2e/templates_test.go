package e2e

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
)

func (b box) save(image string, options client.SaveOptions) client.Image {
	b.t.Helper()
	img, err := b.SaveImage(b.ctx(), image, options)
	must(b.t, err)
	return img
}

// createAsImageSays leaves the size to the image, unless the options have one.
func (s *site) createAsImageSays(name string, options client.MachineOptions) box {
	s.t.Helper()
	_, err := s.Client.CreateMachine(s.ctx(), name, options)
	must(s.t, err)
	return s.box(name)
}

func TestATemplateStartsMachinesWithItsProcesses(t *testing.T) {
	on(t, "gvisor", testATemplateStartsMachinesWithItsProcesses)
}

func testATemplateStartsMachinesWithItsProcesses(t *testing.T, s *site) {
	source := s.createWith("source", client.MachineOptions{Env: map[string]string{"KEPT": "1", "CHANGED": "1"}, Labels: []string{"own"}})
	source.startWitness("warm")
	source.want("echo saved >note; "+askWitness, "warm 1")
	_, err := source.SetURLAuth(s.ctx(), client.URLPublic)
	must(t, err)
	source.checkpoint(client.CheckpointOptions{})
	if img := source.save("team/warm:1", client.SaveOptions{Memory: true}); img.Template == nil || !img.Template.Memory || img.Template.Base != "base" {
		t.Fatalf("saved %+v", img)
	}
	source.want("echo later >note; "+askWitness, "warm 2")
	facts, was := strings.Split(source.sh(identityScript), "\n"), source.info()

	source.destroy()
	s.Restart()
	for _, name := range []string{"one", "two"} {
		b := s.createAsImageSays(name, client.MachineOptions{Image: "team/warm:1", Env: map[string]string{"CHANGED": "2"}})
		b.want("cat note; echo $KEPT $CHANGED; hostname; echo mine >note; ls /.sprite/checkpoints; "+askWitness, "saved\n1 2\n"+name+"\nwarm 2")
		for fact := range strings.SplitSeq(b.sh("od -An -N16 -tx8 /dev/urandom; "+identityScript), "\n") {
			if slices.Contains(facts, fact) {
				t.Errorf("%s shares %q with another machine", name, fact)
			}
			facts = append(facts, fact)
		}
		info := b.info()
		if info.Image != "team/warm:1" || info.MemoryBytes != was.MemoryBytes || info.URL == was.URL ||
			info.URLSettings.Auth != client.URLPrivate || len(info.Labels) > 0 || info.Parent != "" {
			t.Errorf("%s is %+v", name, info)
		}
	}

	// Machines need nothing of a template once they are made.
	one := s.box("one")
	one.save("team/warm:1", client.SaveOptions{})
	s.wantNoLeaks()
	two := s.box("two")
	two.hibernate()
	two.want(askWitness, "warm 3")
	wantRefusal(t, s.Client.DeleteImage(s.ctx(), "team/warm:1"), client.ErrConflict, "machines one, two")
	one.destroy()
	two.destroy()
	must(t, s.Client.DeleteImage(s.ctx(), "team/warm:1"))
	s.wantNoLeaks()
}

func TestATemplatesDiskIsEnough(t *testing.T) { on(t, "gvisor", testATemplatesDiskIsEnough) }

func testATemplatesDiskIsEnough(t *testing.T, s *site) {
	source := s.createWith("source", client.MachineOptions{DiskBytes: 1 << 30})
	source.startWitness("warm")
	source.sh("echo saved >note")
	service := client.ServiceDefinition{Cmd: "sh", Args: []string{"-c", "hostname >/dev/shm/served; exec sleep 1000"}}
	must(t, source.CreateService(s.ctx(), "keeper", service, client.ServiceWatch{}))
	must(t, source.SetPrivileges(s.ctx(), client.Privileges{NoNewPrivileges: true}))
	source.hibernate()
	source.save("warm", client.SaveOptions{Memory: true})
	if state := source.info().State; state != client.Hibernated {
		t.Errorf("the save left the source %s", state)
	}
	source.stop()
	_, err := source.SaveImage(s.ctx(), "warm", client.SaveOptions{Memory: true})
	wantRefusal(t, err, client.ErrConflict, "leave out --memory")
	source.save("cold", client.SaveOptions{})
	source.destroy()

	boots := func(event string, options client.MachineOptions) box {
		t.Helper()
		b := s.createAsImageSays("new", options)
		b.want("until test -s /dev/shm/served; do sleep 0.05; done; cat note /dev/shm/served; sudo true 2>/dev/null || echo confined; "+askWitness,
			"saved\nnew\nconfined\ngone")
		if events, err := b.Events(s.ctx()); err != nil || (event == "") != (len(events) == 0) || event != "" && !b.hasEvent(event) {
			t.Errorf("the events are %+v, %v; want %q", events, err, event)
		}
		return b
	}
	boots("", client.MachineOptions{Image: "cold"}).destroy()
	resized := boots("memory_left_out", client.MachineOptions{Image: "warm", MemoryBytes: 384 << 20, DiskBytes: 3 << 30})
	if info := resized.info(); info.MemoryBytes != 384<<20 || info.DiskBytes != 3<<30 || resized.number("df -m --output=size . | tail -1") < 2500 {
		t.Errorf("the resized machine is %+v, with %s", info, resized.sh("df -m ."))
	}
	resized.destroy()
	if !s.vm { // each boot takes long there
		_, err = s.Client.CreateVolume(s.ctx(), "data", client.VolumeOptions{})
		must(t, err)
		boots("memory_left_out", client.MachineOptions{Image: "warm", Volumes: []client.Mount{{Volume: "data", Path: "/data"}}}).destroy()
	}

	snapshots := s.PoolFiles("snapshots")
	if len(snapshots) != 1 {
		t.Fatalf("the snapshots are %v, want one", snapshots)
	}
	must(t, exec.Command("find", snapshots[0], "-type", "f", "-exec", "truncate", "-s", "100", "{}", "+").Run())
	boots("snapshot_unusable", client.MachineOptions{Image: "warm"}).destroy()
	if !s.vm {
		must(t, os.RemoveAll(snapshots[0]))
		boots("snapshot_unusable", client.MachineOptions{Image: "warm"}).destroy()
	}

	other := map[bool]client.Isolation{true: "gvisor", false: "vm"}[s.vm]
	for words, options := range map[string]client.MachineOptions{
		"leave out --isolation": {Image: "cold", Isolation: other},
		"cannot shrink":         {Image: "cold", DiskBytes: 512 << 20},
	} {
		_, err := s.Client.CreateMachine(s.ctx(), "new", options)
		wantRefusal(t, err, client.ErrInvalid, words)
	}
	must(t, s.Client.DeleteImage(s.ctx(), "warm"))
	s.wantNoLeaks()
}
