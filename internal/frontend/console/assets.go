package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/fault"
)

//go:embed static/css static/js static/third_party static/icon.svg
var static embed.FS

// stylesheet is all of static/css, in the order of the names.
const stylesheet = "console.css"

var typeByExtension = map[string]string{
	".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".mjs": "text/javascript; charset=utf-8",
	".svg": "image/svg+xml",
}

// bundle is the files that a browser loads.
type bundle struct {
	files map[string][]byte
	// version changes with any of them, so a browser may keep each for good.
	version string
}

var assets = sync.OnceValue(func() bundle {
	b, sum := bundle{files: map[string][]byte{}}, sha256.New()
	_ = fs.WalkDir(static, "static", func(name string, entry fs.DirEntry, _ error) error { // embedded files cannot fail
		if !entry.IsDir() {
			content, _ := static.ReadFile(name)
			sum.Write(content)
			if name = strings.TrimPrefix(name, "static/"); strings.HasPrefix(name, "css/") {
				name = stylesheet
			}
			b.files[name] = append(b.files[name], content...)
		}
		return nil
	})
	b.version = hex.EncodeToString(sum.Sum(nil)[:6])
	return b
})

func assetPath(name string) string { return own + "/assets/" + assets().version + "/" + name }

func serveAsset(w http.ResponseWriter, r request) error {
	name := r.PathValue("file")
	content, ok := assets().files[name]
	if !ok || r.PathValue("version") != assets().version {
		return fault.New(fault.NotFound, "the console has no such file; load the page again")
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if kind, ok := typeByExtension[path.Ext(name)]; ok {
		w.Header().Set("Content-Type", kind)
	}
	w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	http.ServeContent(w, r.Request, name, time.Time{}, bytes.NewReader(content))
	return nil
}
