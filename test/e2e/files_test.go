package e2e

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"testing"
	"testing/iotest"
)

// roundTrip sends random bytes in and gets them out again, without holding them.
func roundTrip(t *testing.T, b box, size int64) {
	t.Helper()
	sent, received := sha256.New(), sha256.New()
	must(t, b.Files().Write(t.Context(), "dir/file", io.TeeReader(io.LimitReader(rand.Reader, size), sent), 0o640))
	b.want("stat -c '%s %a %U' dir/file", fmt.Sprintf("%d 640 sprite", size))
	file, err := b.Files().Open(t.Context(), "dir/file")
	must(t, err)
	defer file.Close()
	n, err := io.Copy(received, file)
	if err != nil || !bytes.Equal(sent.Sum(nil), received.Sum(nil)) {
		t.Fatalf("%d bytes came back changed, as %d: %v", size, n, err)
	}
}

func TestFilesGoInAndOut(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		b := s.create("m")
		roundTrip(t, b, 2<<20)
		roundTrip(t, b, 0)
	})
}

// pausedUpload starts to replace a file, and returns when the guest has the first
// part. The rest of the upload is whatever goes into the pipe.
func pausedUpload(t *testing.T, b box, path string, first []byte) (*io.PipeWriter, <-chan error) {
	t.Helper()
	rest, pipe := io.Pipe()
	result := make(chan error, 1)
	go func() { result <- b.Files().Write(b.ctx(), path, io.MultiReader(bytes.NewReader(first), rest), 0) }()
	await(t, "the upload to begin", func() bool { return b.number("sudo ls -l /proc/1/fd | grep -c /home/sprite/ || true") > 0 })
	return pipe, result
}

func TestAnInterruptedUploadLeavesTheOldFile(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		b := s.create("m")
		b.sh("mkdir dir; echo old >dir/file")
		unchanged := func() {
			await(t, "the partial upload to go", func() bool { return b.sh("ls -A dir") == "file" })
			b.want("cat dir/file", "old")
		}
		part := make([]byte, 1<<20)

		broken := io.MultiReader(bytes.NewReader(part), iotest.ErrReader(errors.New("unplugged")))
		if err := b.Files().Write(b.ctx(), "dir/file", broken, 0); err == nil {
			t.Error("an upload whose source broke succeeded")
		}
		unchanged()

		pipe, result := pausedUpload(t, b, "dir/file", part)
		s.Restart()
		pipe.Close()
		if err := <-result; err == nil {
			t.Error("an upload whose server was killed succeeded")
		}
		unchanged()
	})
}

func TestAnUploadGoesOnThroughAForkAndASleep(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		b := s.create("m")
		b.sh("echo old >file")
		contents := make([]byte, 2<<20)
		rand.Read(contents)
		pipe, result := pausedUpload(t, b, "file", contents[:1<<20])
		copied := b.fork("copy")
		b.hibernate()
		_, err := pipe.Write(contents[1<<20:])
		must(t, errors.Join(err, pipe.Close(), <-result))
		b.want("sha256sum <file", fmt.Sprintf("%x  -", sha256.Sum256(contents)))
		copied.want("cat file", "old")
	})
}
