package e2e

import (
	"bytes"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/image/imagetest"
)

func (s *site) importImage(name string, img imagetest.Image) client.Image {
	s.t.Helper()
	made, err := s.Client.ImportImage(s.ctx(), bytes.NewReader(img.Archive(s.t)), client.ImportOptions{Name: name})
	must(s.t, err)
	return made
}

// createFrom imports an image and makes a machine of it, both under one name.
func (s *site) createFrom(name string, img imagetest.Image, options client.MachineOptions) box {
	s.t.Helper()
	s.importImage(name, img)
	options.Image = name
	return s.createWith(name, options)
}

// cli prepares the CLI, in the server's network.
func (s *site) cli(args ...string) *exec.Cmd {
	cmd := s.Command(args...)
	cmd.Args = append([]string{"nsenter", "--net=" + s.net.Namespace()}, cmd.Args...)
	cmd.Path, cmd.Err = exec.LookPath("nsenter")
	return cmd
}

// wantPrinted runs the CLI, whose output must hold text.
func (s *site) wantPrinted(code int, text string, args ...string) {
	s.t.Helper()
	wantEnd(s.t, s.cli(args...), code, text)
}

// wantEnd checks a command's status, and that what it printed has the text.
func wantEnd(t *testing.T, cmd *exec.Cmd, status int, text string) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != status || !strings.Contains(string(out), text) {
		t.Errorf("%q: got %v and %q, want status %d and %q", cmd.Args[1:], err, out, status, text)
	}
}

func (b box) wantFile(path, contents string) {
	b.t.Helper()
	if got, err := b.Files().ReadFile(b.ctx(), path); err != nil || string(got) != contents {
		b.t.Errorf("%s: %s holds %q, %v; want %q", b.Name(), path, got, err, contents)
	}
}

func TestImageWithoutAShell(t *testing.T) { on(t, "gvisor", testImageWithoutAShell) }

func testImageWithoutAShell(t *testing.T, s *site) {
	files := imagetest.BusyboxFiles(t)
	httpd := files[slices.IndexFunc(files, func(e imagetest.Entry) bool { return e.Name == "bin/busybox" })]
	httpd.Name = "httpd"
	img := imagetest.Scratch(t)
	img.Layers = append(img.Layers, []imagetest.Entry{httpd})
	img.Config.User, img.Config.WorkingDir = "4242:4343", "/srv/site"
	b := s.createFrom("bare", img, client.MachineOptions{})

	s.wantPrinted(0, "uid=4242 euid=4242 gid=4343 caps=0 dir=/srv/site HOME=/ LANG=C.UTF-8\n", "exec", "bare", "--", "/probe", "HOME", "LANG")
	s.wantPrinted(0, "uid=0 euid=0 gid=0", "exec", "bare", "--user", "root", "--", "/probe")
	s.wantPrinted(0, `"bare"`, "exec", "bare", "--", "sprite-env", "info")
	s.wantPrinted(127, "has no shell", "exec", "bare", "--shell", "true")
	s.wantPrinted(127, "has no shell", "console", "bare")
	s.wantPrinted(1, "has no shell", "service", "create", "bare", "loop", "--shell", "true")
	b.wantFile("/etc/hostname", "bare\n")

	write := func(path, text string) { must(t, b.Files().WriteFile(s.ctx(), path, []byte(text), 0o644)) }
	write("/tmp/note", "kept")
	write("index.html", "first")
	must(t, b.CreateService(s.ctx(), "web", client.ServiceDefinition{Cmd: "/httpd", Args: []string{"-f", "-p", "8080"}}, client.ServiceWatch{}))
	owner := s.visitor(t, nil).withToken(s.Token)
	saved := b.checkpoint(client.CheckpointOptions{})
	write("index.html", "second")
	b.wantFile("/.sprite/checkpoints/"+saved+"/srv/site/index.html", "first")
	twin := b.fork("twin")
	owner.get(twin.info().URL, http.StatusOK).has("second")
	must(t, twin.Destroy(s.ctx()))
	b.restore(saved)
	owner.get(b.info().URL, http.StatusOK).has("first")
	b.wantFile("/tmp/note", "kept")
}

func TestImageWithOddPaths(t *testing.T) { on(t, "gvisor", testImageWithOddPaths) }

func testImageWithOddPaths(t *testing.T, s *site) {
	img := imagetest.Busybox(t, []imagetest.Entry{
		imagetest.Dir("etc").WithMode(0o555),
		imagetest.Symlink("etc/resolv.conf", "../run/systemd/resolve/stub-resolv.conf"),
		imagetest.File("etc/hosts", "10.1.1.1 db\n").WithMode(0o444),
		imagetest.File("etc/profile", "PATH=/bin\n"),
		imagetest.Dir("var"), imagetest.Symlink("var/run", "/run"),
		imagetest.Dir("run"), imagetest.Dir("run/app").WithOwner(1000, 1000).WithMode(0o750),
		imagetest.File("proc", ""), imagetest.Symlink("dev", "/nowhere"), imagetest.Symlink(".roost", "/etc"),
		imagetest.Dir("app").WithOwner(1000, 1000), imagetest.Dir("app/sub"),
	})
	img.Config.User, img.Config.WorkingDir = "app", "/app"
	img.Config.Env = []string{"PATH=/opt/bin:/bin", "A=image", "B=image", "C=image"}
	b := s.createFrom("odd", img, client.MachineOptions{Env: map[string]string{"B": "machine", "C": "machine"}})

	const describe = `echo "$(id -un) $PWD $HOME $PATH $A $B $C"`
	s.wantPrinted(0, "app /app /home/app /opt/bin:/bin image machine command\n", "exec", "odd", "--env", "C=command", "--shell", describe)
	s.wantPrinted(0, "root /app/sub /root", "exec", "odd", "--user", "0", "--dir", "sub", "--shell", describe)
	s.wantPrinted(125, `has no user "ann"`, "exec", "odd", "--user", "ann", "--", "true")
	s.wantPrinted(127, "bash: command not found", "exec", "odd", "--", "bash", "-c", "true")
	console := b.Shell(s.ctx(), "--login", "-c", "echo $PATH")
	if out, err := console.Output(); err != nil || string(out) != "/opt/bin:/bin\n" {
		t.Errorf("a login shell has the PATH %q, %v", out, err)
	}
	b.want("grep -c nameserver /etc/resolv.conf; grep -c -e db -e odd /etc/hosts; stat -c '%U %a' /var/run/app", "1\n2\napp 750")

	s.wantPrinted(0, "", "service", "create", "odd", "job", "--shell", describe+" >seen; exec sleep 1000")
	await(t, "the service", func() bool { return b.sh("cat seen || true") != "" })
	b.wantFile("seen", "app /app /home/app /opt/bin:/bin image machine machine\n")
	must(t, b.Files().WriteFile(s.ctx(), "~/note", nil, 0o644))
	b.want("stat -c %U /home/app/note", "app")
}

func TestImageWhoseUserIsMissing(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		img := imagetest.Busybox(t)
		img.Config.User = "web"
		b := s.createFrom("lost", img, client.MachineOptions{})
		s.wantPrinted(125, `has no user "web"`, "exec", "lost", "--", "true")
		if err := b.Files().WriteFile(s.ctx(), "/etc/note", nil, 0o644); err == nil {
			t.Error("a file call acted as root")
		}
		s.wantPrinted(0, "", "exec", "lost", "--user", "root", "--shell", "echo web:x:7:7::/:/bin/sh >>/etc/passwd")
		b.want("id -u", "7")
	})
}

func TestAnotherUserKeepsToThePolicy(t *testing.T) { on(t, "gvisor", testAnotherUserKeepsToThePolicy) }

func testAnotherUserKeepsToThePolicy(t *testing.T, s *site) {
	b := s.create("web")
	const mount = "mount -t tmpfs none /mnt && echo mounted || echo refused $(id -u)"
	s.wantPrinted(0, "mounted", "exec", "web", "--user", "root", "--shell", mount)
	must(t, b.SetPrivileges(s.ctx(), client.Privileges{Profile: client.Standard}))
	s.wantPrinted(0, "refused 0", "exec", "web", "--user", "root", "--shell", mount)
	for _, policy := range []client.Privileges{{Profile: client.Minimal}, {NoNewPrivileges: true}} {
		must(t, b.SetPrivileges(s.ctx(), policy))
		s.wantPrinted(125, "privileges policy", "exec", "web", "--user", "root", "--", "true")
		s.wantPrinted(125, "privileges policy", "exec", "web", "--user", "sprite:root", "--detach", "--", "true")
		s.wantPrinted(0, "sprite", "exec", "web", "--user", "1001", "--", "whoami")
	}
}
