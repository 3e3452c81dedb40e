package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/bench"
)

//go:embed interpreter_baseline.py
var jupyterBaseline string

// sandbox is one that is used as E2B's SDKs use it.
type sandbox struct {
	ID           string `json:"sandboxID"`
	AccessToken  string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken"`
}

// interpreter compares E2B's routes with jupyter_client in a sandbox of the same image.
func (b *benchmark) interpreter() ([]row, error) {
	var cold, warm bench.Samples // the baselines time themselves
	first, err := b.interleave(b.runs.Long(), func(c *bench.Clock) error {
		return errors.Join(c.Time(func() error {
			s, err := b.newSandbox()
			if err != nil {
				return err
			}
			return b.executeTwo(s, "import pandas; 1+1")
		}), b.destroyAll())
	}, func(*bench.Clock) error {
		return errors.Join(b.withJupyter(func(_ sandbox, j jupyter) error { return j.read(&cold) }), b.destroyAll())
	})
	if err != nil {
		return nil, err
	}
	var next []bench.Result
	err = b.withJupyter(func(s sandbox, j jupyter) (err error) {
		if err := j.read(new(bench.Samples)); err != nil {
			return err
		}
		next, err = b.interleave(b.runs.Quick(), bench.Only(func() error { return b.executeTwo(s, "1+1") }), bench.Only(func() error { return j.again(&warm) }))
		return err
	})
	if err != nil {
		return nil, err
	}
	return []row{
		compare("Create a sandbox, to the result of `import pandas; 1+1`", first[0].Took, "a cold kernel and import", cold[1:], 0.3),
		compare("`1+1` in a warm kernel", next[0].Took, "jupyter_client inside", warm[1:], 2),
	}, nil
}

func (b *benchmark) newSandbox() (s sandbox, _ error) {
	answer, err := b.post("/v2/sandboxes", `{"templateID":"code-interpreter-v1","timeout":3000}`, http.Header{"X-Api-Key": {b.server.Token}})
	if err == nil {
		err = json.Unmarshal(answer, &s)
	}
	return s, err
}

// executeTwo runs code whose value must be 2, and reads the answer to its end.
func (b *benchmark) executeTwo(s sandbox, code string) error {
	answer, err := b.post("/execute", fmt.Sprintf(`{"code":%q}`, code), http.Header{
		"E2b-Sandbox-Id": {s.ID}, "E2b-Sandbox-Port": {"49999"}, "X-Access-Token": {s.AccessToken}, "E2b-Traffic-Access-Token": {s.TrafficToken},
	})
	if err == nil && !bytes.Contains(answer, []byte(`"text":"2"`)) {
		err = fmt.Errorf("%s gave %s", code, answer)
	}
	return err
}

// jupyter is the baseline's program.
type jupyter struct {
	in  io.Writer
	out io.Reader
}

func (j jupyter) read(into *bench.Samples) error {
	var seconds float64
	if _, err := fmt.Fscanln(j.out, &seconds); err != nil {
		return fmt.Errorf("read the baseline: %w", err)
	}
	*into = append(*into, time.Duration(seconds*float64(time.Second)))
	return nil
}

func (j jupyter) again(into *bench.Samples) error {
	if _, err := fmt.Fprintln(j.in); err != nil {
		return err
	}
	return j.read(into)
}

// withJupyter starts the baseline in a new sandbox.
func (b *benchmark) withJupyter(use func(sandbox, jupyter) error) error {
	s, err := b.newSandbox()
	if err != nil {
		return err
	}
	if err := b.settle(); err != nil {
		return err
	}
	var complaints bytes.Buffer
	cmd := b.server.Client.Machine(s.ID).Command(b.ctx, "python3", "-c", jupyterBaseline)
	cmd.Stderr = &complaints
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	err = errors.Join(use(s, jupyter{in, out}), in.Close(), cmd.Wait())
	if _, exited := errors.AsType[*client.ExitError](err); exited {
		err = fmt.Errorf("%w: %s", err, complaints.Bytes())
	}
	return err
}
