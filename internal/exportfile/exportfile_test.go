package exportfile

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/roostvm/roost/internal/fault"
)

func writing(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

func write(t testing.TB, image, changes []byte) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := Write(&file, Contents{Manifest: Manifest{Name: "web"}, Image: writing(image), Changes: writing(changes)}); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// read returns the first MiB of each section.
func read(file []byte) (image, changes []byte, err error) {
	into := func(data *[]byte) func(io.Reader) error {
		return func(r io.Reader) (err error) {
			*data, err = io.ReadAll(io.LimitReader(r, 1<<20))
			return err
		}
	}
	r, err := Open(bytes.NewReader(file))
	if err == nil {
		err = r.ReadImage(into(&image))
	}
	if err == nil {
		err = r.ReadChanges(into(&changes))
	}
	return image, changes, err
}

// wantRefused checks both ways to read a file.
func wantRefused(t *testing.T, file []byte, words string) {
	t.Helper()
	_, _, readErr := read(file)
	_, copyErr := Copy(io.Discard, bytes.NewReader(file))
	for _, err := range []error{readErr, copyErr} {
		if err == nil || fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), words) {
			t.Fatalf("%.100q: got %v, want a refusal with %q", file, err, words)
		}
	}
}

// sealed gives any frames the right checksums. Each begins with its kind.
func sealed(frames ...string) []byte {
	var file bytes.Buffer
	f := newFrameWriter(&file)
	for _, frame := range frames {
		_ = f.write(frame[0], []byte(frame[1:])) // to memory
	}
	return file.Bytes()
}

func TestSectionsOfManyFramesComeBack(t *testing.T) {
	data := make([]byte, 3*frameBytes+1)
	rand.Read(data)
	file := write(t, data, data[5:])
	if image, changes, err := read(file); err != nil || !bytes.Equal(image, data) || !bytes.Equal(changes, data[5:]) {
		t.Errorf("got %d and %d other bytes, %v", len(image), len(changes), err)
	}
	var copied bytes.Buffer
	if m, err := Copy(&copied, bytes.NewReader(file)); err != nil || m.Name != "web" || !bytes.Equal(copied.Bytes(), file) {
		t.Errorf("the copy has %d of %d bytes and the name %q, %v", copied.Len(), len(file), m.Name, err)
	}
}

func TestEveryCutAndEveryChangeIsRefused(t *testing.T) {
	file := write(t, []byte("the image"), []byte("the changes"))
	wantRefused(t, nil, "is empty")
	for i := range file {
		if i > 0 {
			wantRefused(t, file[:i], "cut short")
		}
		changed := slices.Clone(file)
		changed[i] ^= 1
		wantRefused(t, changed, "")
	}
	wantRefused(t, append(slices.Clone(file), 0), "follows its end")
	wantRefused(t, []byte("\x1f\x8b"), "not an export")
	file[len(magic)+3]++
	wantRefused(t, file, "has format 2")
}

func TestFramesOutOfPlaceAreRefused(t *testing.T) {
	wantRefused(t, sealed("E"), "no manifest")
	wantRefused(t, sealed("M[]", "E"), "manifest cannot be read")
	wantRefused(t, sealed("M{}", "C", "I", "E"), "out of place")
	wantRefused(t, sealed("M{}", "Z", "E"), "out of place")
}

func TestAFailureMidwayIsInTheFile(t *testing.T) {
	var file bytes.Buffer
	cause := errors.New("the disk is on fire")
	err := Write(&file, Contents{Image: writing([]byte("the image")), Changes: func(io.Writer) error { return cause }})
	if !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
	wantRefused(t, file.Bytes(), "failed midway: the disk is on fire")
}

func TestALargeWindowIsRefused(t *testing.T) {
	var packed bytes.Buffer
	w, err := zstd.NewWriter(&packed, zstd.WithWindowSize(4*windowBytes))
	if err == nil {
		err = errors.Join(writing(make([]byte, 1<<20))(w), w.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := read(sealed("M{}", "I"+packed.String(), "E")); err == nil || !strings.Contains(err.Error(), "cannot be decompressed") {
		t.Errorf("got %v", err)
	}
}

// FuzzRead also seals its input, since no mutation gets past a checksum.
func FuzzRead(f *testing.F) {
	encoder, _ := zstd.NewWriter(nil) // without options it cannot fail
	f.Add(write(f, []byte("image"), []byte("changes")), `{"name":"web","left_out":["docker"]}`)
	f.Add(encoder.EncodeAll([]byte("some files"), nil), `{"egress":{"rules":[]},"labels":["a"]}`)
	f.Fuzz(func(t *testing.T, data []byte, manifest string) {
		for _, file := range [][]byte{data, sealed("M"+manifest, "I"+string(data), "C"+string(data), "E")} {
			_, _, err := read(file)
			if err != nil && fault.KindOf(err) != fault.Invalid {
				t.Fatalf("%v is no refusal", err)
			}
			if _, copyErr := Copy(io.Discard, bytes.NewReader(file)); err == nil && copyErr != nil {
				t.Fatalf("a file that can be read cannot be copied: %v", copyErr)
			}
		}
	})
}
