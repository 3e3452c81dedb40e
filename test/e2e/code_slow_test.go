//go:build slow

package e2e

import (
	"bytes"
	"encoding/json"
	"image/png"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/roosttest"
)

const isWarm = "import sys; 'pandas' in sys.modules"

// createWarm waits as long as the server gives a warm-up, which may be more than patience.
func (b box) createWarm() error {
	options := client.MachineOptions{Image: image.Interpreter, CPUs: 1, Env: map[string]string{"OF_" + b.Name(): "1"}}
	_, err := b.Client.CreateMachine(b.t.Context(), b.Name(), options)
	return err
}

func TestSlowInterpretersStartWarm(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Interpreter: true})
	b := testFirstCreatesShareAWarmUp(t, s)
	testPlotsBecomeImages(t, b)

	t.Log("with a volume, the kernel starts at its first use")
	s.newVolumes("data")
	cold := s.createWith("cold", client.MachineOptions{Image: image.Interpreter, Volumes: []client.Mount{{Volume: "data", Path: "/data"}}})
	cold.wantValue("", "import os; os.path.ismount('/data')", "True")
}

func testFirstCreatesShareAWarmUp(t *testing.T, s *site) box {
	theirs := s.secondOrganization()
	boxes := []box{s.box("first"), theirs.box("second")}
	var all errgroup.Group
	for _, b := range boxes {
		all.Go(b.createWarm)
	}
	must(t, all.Wait())

	var starts, numbers [2]string
	for i, b := range boxes {
		b.wantValue("", isWarm, "True")
		b.wantValue("", "import os, socket; socket.gethostname(), [k for k in os.environ if k.startswith('OF_')]", "('"+b.Name()+"', ['OF_"+b.Name()+"'])")
		// Each start of Python draws a new key for its hashes.
		starts[i] = b.value("", "hash('text')")
		numbers[i] = b.value("", "import random, numpy, ssl; f'{random.random()} {numpy.random.rand()} {ssl.RAND_bytes(16).hex()}'")
	}
	if starts[0] != starts[1] {
		t.Error("the machines' kernels come from two warm-ups")
	}
	for number := range strings.FieldsSeq(strings.Trim(numbers[0], "'")) {
		if strings.Contains(numbers[1], number) {
			t.Errorf("the machines draw the same numbers: %q", numbers)
		}
	}
	boxes[1].destroy()
	return boxes[0]
}

func testPlotsBecomeImages(t *testing.T, b box) {
	wantPNG := func(data []byte) {
		t.Helper()
		if picture, err := png.Decode(bytes.NewReader(data)); err != nil || picture.Bounds().Dx() < 100 {
			t.Errorf("the plot's %d bytes are no picture: %v", len(data), err)
		}
	}
	dir := filepath.Join(t.TempDir(), "new")
	wantEnd(t, b.cli("run", b.Name(), "--images", dir, "import pandas; s = pandas.Series([1, 4]); s.plot();"), 0, "image-1.png")
	saved, err := os.ReadFile(filepath.Join(dir, "image-1.png"))
	must(t, err)
	wantPNG(saved)

	req, err := http.NewRequestWithContext(b.ctx(), http.MethodPost, b.URL+"/mcp", strings.NewReader(
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run_code","arguments":{"sprite":"`+b.Name()+`","code":"s.plot.bar();","timeout":"10m"}}}`))
	must(t, err)
	req.Header = http.Header{"Authorization": {"Bearer " + b.Token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	req.Close = true
	resp, err := b.net.HTTPClient().Do(req)
	must(t, err)
	defer resp.Body.Close()
	stream, err := io.ReadAll(resp.Body)
	must(t, err)
	var answer struct {
		Result struct {
			Content []struct {
				Type, MIMEType string
				Data           []byte
			}
		}
	}
	must(t, json.Unmarshal(regexp.MustCompile(`\{.*\}`).Find(stream), &answer))
	content := answer.Result.Content
	if len(content) != 2 || content[1].Type != "image" || content[1].MIMEType != "image/png" {
		t.Fatalf("MCP answered %.500s", stream)
	}
	wantPNG(content[1].Data)
}
