package e2e

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/image/imagetest"
)

// importBusybox gives the server a small image named busybox.
func (s *site) importBusybox() {
	s.t.Helper()
	s.importImage("busybox", imagetest.Busybox(s.t, []imagetest.Entry{imagetest.Probe(s.t, "bin/probe").WithCapability(10)}))
}

// build returns the image and the progress of a build that must succeed.
func (s *site) build(name, dockerfile string, options client.BuildOptions) (client.Image, string) {
	s.t.Helper()
	var progress strings.Builder
	options.Progress = &progress
	if s.vm {
		options.CPUs, options.MemoryBytes = 1, 512<<20 // as in createWith
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), 3*patience) // it boots several machines
	defer cancel()
	img, err := s.Client.BuildImage(ctx, name, []byte(dockerfile), options)
	if err != nil {
		s.t.Fatalf("%v\n%s", err, &progress)
	}
	return img, progress.String()
}

// wantNoBuildLeft expects a server that has no machines of users.
func (s *site) wantNoBuildLeft(image string) {
	s.t.Helper()
	await(s.t, "the build's files and machines to go", func() bool {
		disks, _ := os.ReadDir(filepath.Join(s.Data.Pool(), "disks"))
		disks = slices.DeleteFunc(disks, func(e os.DirEntry) bool { return strings.HasPrefix(e.Name(), "template-") })
		contexts, _ := filepath.Glob(filepath.Join(string(s.Data), "blobs", "*", "*", "context"))
		return len(disks)+len(contexts) == 0
	})
	s.wantNoLeaks()
	if _, err := s.Client.Image(s.ctx(), image); !errors.Is(err, client.ErrNotFound) {
		s.t.Fatalf("the image %s: got %v, want none", image, err)
	}
}

const everydayDockerfile = `ARG FROM=busybox
FROM $FROM AS tools
ARG WHO=nobody
ENV GREETING="hello, $WHO"
RUN echo "$GREETING" >/made && ln /made /made-too && chown 7:8 /made && chmod 4750 /made && \
    rm /bin/vi && echo printed by a step && (sleep 1000 &)
RUN ! pidof sleep

FROM tools AS other
RUN mkdir /out && echo other >/out/a.so && ln -s a.so /out/b.so && echo changed >/made

FROM tools
COPY --from=other /out /libs
COPY --from=other /out/b.so /followed
USER app
WORKDIR /srv/app
COPY src/*.txt ./
COPY --chown=app --chmod=u+x,go-r src/one.txt renamed
COPY src /whole/
ADD bundle.tgz src/one.txt /added/
COPY <<END /etc/motd
$GREETING
END
RUN ["touch", "by app"]
RUN <<END
#!/bin/sh -e
echo "$(id -un) $PWD $WHO" >script
END
USER root
RUN mkdir -p /run/app/sockets && chown app /run/app/sockets
RUN --mount=type=cache,target=/var/cache/x --mount=source=src/two.txt,target=/bound/two cp /bound/two /var/cache/x/
RUN --mount=type=cache,target=/var/cache/x cp /var/cache/x/two /cached
USER app
EXPOSE 80
CMD ["serve", "it"]
`

func testDockerfile(t *testing.T, s *site) {
	s.importBusybox()
	bundle := imagetest.Gzip(t, imagetest.Tar(t, imagetest.File("deep/file", "packed").WithOwner(5, 6), imagetest.Link("deep/link", "deep/file")))
	files := imagetest.Tar(t, imagetest.Dir("src").WithMode(0o700),
		imagetest.File("src/one.txt", "1").WithOwner(9, 9), imagetest.File("src/two.txt", "2"), imagetest.File("src/skip.md", "3"),
		imagetest.Symlink("src/out", "/etc/shadow"), imagetest.File("bundle.tgz", string(bundle)))
	img, progress := s.build("team/app:1", everydayDockerfile, client.BuildOptions{Context: bytes.NewReader(files), Args: map[string]string{"WHO": "you"}})
	if !strings.Contains(progress, "\nprinted by a step\n[5/") || !slices.Equal(img.Config.Cmd, []string{"serve", "it"}) {
		t.Errorf("got %+v after:\n%s", img.Config, progress)
	}
	s.wantNoBuildLeft("tools")

	b := s.createWith("app", client.MachineOptions{Image: "team/app:1"})
	b.want(`echo "$(id -un) $PWD $GREETING [$WHO]"; cat script /etc/motd /followed /cached`, "app /srv/app hello, you []\napp /srv/app you\nhello, you\nother\n2")
	b.want(`stat -c '%n %u:%g %a %h %s' /made one.txt renamed 'by app' /added/deep/link; stat -c '%n %u' . /whole`,
		"/made 7:8 4750 2 11\none.txt 0:0 644 1 1\nrenamed 1000:1000 700 1 1\nby app 1000:1000 644 1 0\n/added/deep/link 5:6 644 2 6\n. 1000\n/whole 0")
	b.want(`echo * /whole/* /added/*; readlink /libs/b.so; readlink /whole/out`,
		"by app one.txt renamed script two.txt /whole/one.txt /whole/out /whole/skip.md /whole/two.txt /added/deep /added/one.txt\na.so\n/etc/shadow")
	b.want(`stat -c %U /run/app/sockets; stat -c %a /whole; /bin/probe | grep -o caps=[0-9a-f]*`, "app\n755\ncaps=400")
	b.want(`for f in /bin/vi /out /bound /var/cache/x /.roost/build; do test ! -e $f || echo $f; done; grep -c build-- /etc/hosts || true`, "0")
}

// testBuildFromScratch has no shell in its last stage but the one that it unpacks.
func testBuildFromScratch(t *testing.T, s *site) {
	s.importBusybox()
	root := imagetest.Tar(t, imagetest.Dir("usr/lib"), imagetest.Symlink("lib", "usr/lib"), imagetest.Dir("proc"))
	files := imagetest.Tar(t, imagetest.File("root.tar", string(root)), imagetest.File("libx.so", "x"))
	s.build("bare", `FROM scratch
ADD root.tar /
COPY libx.so /lib/
COPY --from=busybox /bin /bin
COPY --from=busybox / /seen
`, client.BuildOptions{Context: bytes.NewReader(files)})
	b := s.createWith("bare", client.MachineOptions{Image: "bare"})
	b.want(`readlink /lib; ls /usr/lib/libx.so; test /bin/sh -ef /bin/ls`, "usr/lib\n/usr/lib/libx.so")
	b.want(`cd /seen; find . ! -type d ! -path './bin/*' | sort; ls -d .[a-z]* 2>/dev/null || true`, "./etc/group\n./etc/passwd")
}

func TestDockerfile(t *testing.T) { on(t, "gvisor", testDockerfile) }

func TestBuildFromScratch(t *testing.T) { on(t, "gvisor", testBuildFromScratch) }

// cue calls f when the progress has a line that starts with text.
type cue struct {
	text string
	f    func(rest string)
}

func (c cue) Write(line []byte) (int, error) {
	if rest, ok := strings.CutPrefix(string(line), c.text); ok {
		c.f(strings.TrimSpace(rest))
	}
	return len(line), nil
}

func TestBuildsThatEndEarlyLeaveNothing(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		s.importBusybox()
		for _, c := range []struct {
			steps   string
			context []byte
			want    string
		}{
			{"RUN true\nRUN exit 3\nRUN true", nil, "line 3: RUN exit 3: the command ended with status 3"},
			{"COPY --from=busybox /none /", nil, "line 2: COPY --from=busybox /none /: /none: no such file"},
			{"COPY --chown=ghost a /", imagetest.Tar(t, imagetest.File("a", "")), `line 2: COPY --chown=ghost a /: the image has no user "ghost"`},
			{"RUN sleep 1000\nCOPY b /", nil, "line 3: COPY b /: b: no such file or directory in the context"},
			{"RUN sleep 1000\nONBUILD RUN true", nil, "line 3: ONBUILD is not supported"},
			{"COPY a /", imagetest.Tar(t, imagetest.File("a", "text"))[:1024], "the context cannot be read"},
		} {
			_, err := s.Client.BuildImage(s.ctx(), "failed", []byte("FROM busybox\n"+c.steps), client.BuildOptions{Context: reader(c.context)})
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
			s.wantNoBuildLeft("failed")
		}

		const waiting = "FROM busybox\nCOPY a /\nRUN sprite-env checkpoints create && echo allowed; echo in $(hostname); sleep 1000"
		interrupt := func(ctx context.Context, f func(string)) {
			var progress strings.Builder
			_, err := s.Client.BuildImage(ctx, "failed", []byte(waiting), client.BuildOptions{
				Context: reader(imagetest.Tar(t, imagetest.File("a", ""))), Progress: io.MultiWriter(&progress, cue{"in ", f}),
			})
			if text := progress.String(); err == nil || strings.Contains(text, "\nallowed") || !strings.Contains(text, "there is no machine") {
				t.Fatalf("got %v after:\n%s", err, text)
			}
		}
		ctx, cancel := context.WithCancel(s.ctx())
		interrupt(ctx, func(name string) {
			defer cancel()
			if _, err := s.Client.Machine(name).Info(ctx); !errors.Is(err, client.ErrNotFound) || len(s.names()) > 0 {
				t.Errorf("%s is not hidden: %v, %v", name, err, s.names())
			}
		})
		s.wantNoBuildLeft("failed")
		interrupt(s.ctx(), func(string) { s.Kill() })
		s.Restart()
		s.wantNoBuildLeft("failed")
	})
}

func reader(data []byte) io.Reader {
	if data == nil {
		return nil
	}
	return bytes.NewReader(data)
}

func TestBuildPullsWhatIsMissing(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		ref := imagetest.NewRegistry(t, s.net.Listen("127.0.0.1:5000")).Push(imagetest.Private+"box:1", imagetest.Busybox(t))
		dockerfile := "\nFROM " + ref + "\nENV PATH=/opt:$PATH\nRUN echo $PATH"
		if _, err := s.Client.BuildImage(s.ctx(), "app", []byte(dockerfile), client.BuildOptions{}); err == nil || !strings.Contains(err.Error(), "line 2: there is no image") {
			t.Fatalf("without credentials: %v", err)
		}
		_, progress := s.build("app", dockerfile, client.BuildOptions{
			Credentials: map[string]client.RegistryCredentials{ref: {Username: imagetest.Username, Password: imagetest.Password}},
		})
		if !strings.Contains(progress, "\n/opt:/usr/local/sbin:") {
			t.Errorf("the step did not see the image's PATH:\n%s", progress)
		}
	})
}
