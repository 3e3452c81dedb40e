package traffic

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/wire"
)

const formType = "multipart/form-data; boundary=b"

// receive returns the files that an upload would replace, each as "path=content".
func receive(query, body string, header ...string) (written []string, _ error) {
	r := httptest.NewRequest(http.MethodPost, filesPath+query, nil)
	for pair := range slices.Chunk(header, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	_, err := receiveFiles(r, strings.NewReader(body), func(path string, _ map[string]string, content io.Reader) (wire.Entry, error) {
		data, err := io.ReadAll(content)
		if err == nil {
			written = append(written, path+"="+string(data))
		}
		return wire.Entry{Path: path}, err
	})
	return written, err
}

func part(name, filename, content string) string {
	return fmt.Sprintf("--b\r\nContent-Disposition: form-data; name=\"%s\"; filename=\"%s\"\r\n\r\n%s\r\n", name, filename, content)
}

const formEnd = "--b--\r\n"

func TestNamesInAForm(t *testing.T) {
	for sent, want := range map[string]string{
		`/a/b c;d=é.txt`:   `/a/b c;d=é.txt`,
		`%22a%22%0A100%15`: "\"a\"\n100%15",
		`python\\[id]\\`:   `python\[id]\`,
		`script\[id]\n\`:   `script\[id]\n\`,
		`\"curl\"`:         `"curl"`,
	} {
		written, err := receive("", part("other", "x", "")+part("file", sent, "x")+formEnd, "Content-Type", formType)
		if err != nil || !slices.Equal(written, []string{want + "=x"}) {
			t.Errorf("%s: got %q, %v", sent, written, err)
		}
	}
}

func TestAnUploadThatIsCutShortReplacesOnlyWholeFiles(t *testing.T) {
	const first, second = "one\r\n--almost", "two\r\n"
	form, whole := part("file", "a", first)+part("file", "b", second)+formEnd, []string{"a=" + first, "b=" + second}
	for n := range len(form) - len("\r\n") {
		written, err := receive("", form[:n], "Content-Type", formType)
		if fault.KindOf(err) != fault.Invalid || !slices.Equal(written, whole[:len(written)]) {
			t.Errorf("%d bytes: got %q, %v", n, written, err)
		}
	}
	if written, err := receive("", strings.TrimSpace(form), "Content-Type", formType); err != nil || !slices.Equal(written, whole) {
		t.Errorf("without the last line break: got %q, %v", written, err)
	}

	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, form)
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	for n := range packed.Len() + 1 {
		written, err := receive("?path=a", packed.String()[:n], "Content-Type", "application/octet-stream", "Content-Encoding", "gzip")
		if n == packed.Len() && !slices.Equal(written, []string{"a=" + form}) || n < packed.Len() && (fault.KindOf(err) != fault.Invalid || written != nil) {
			t.Errorf("%d of %d bytes: got %q, %v", n, packed.Len(), written, err)
		}
	}
}

func TestBadUploadsAreRefused(t *testing.T) {
	one, form := part("file", "a", "x"), []string{"Content-Type", formType}
	for _, c := range []struct {
		query, body string
		header      []string
		written     int
		want        string
	}{
		{"?path=a", "x", []string{"Content-Type", "text/plain"}, 0, "send files as multipart/form-data"},
		{"", "x", []string{"Content-Type", "application/octet-stream"}, 0, "needs the query parameter path"},
		{"", one + formEnd, append([]string{"Content-Encoding", "br"}, form...), 0, "gzip or none"},
		{"", one + formEnd, append([]string{"X-Metadata-" + strings.Repeat("k", 247), "v"}, form...), 0, "from 1 to 246 bytes"},
		{"", one + formEnd, append([]string{"X-Metadata-K", "é"}, form...), 0, "not printable ASCII"},
		{"", part("other", "a", "x") + formEnd, form, 0, "no part named file"},
		{"", part("file", "", "x") + formEnd, form, 0, "has no name"},
		{"", part("other", "a", strings.Repeat("x", 2*maxFormFiller)) + one + formEnd, form, 0, "over 1 MiB"},
		{"?path=a", one + one + formEnd, form, 1, "several files for one path"},
	} {
		written, err := receive(c.query, c.body, c.header...)
		if err == nil || !strings.Contains(err.Error(), c.want) || len(written) != c.written {
			t.Errorf("got %q, %v; want %q", written, err, c.want)
		}
	}
}
