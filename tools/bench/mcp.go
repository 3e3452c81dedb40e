package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/roostvm/roost/internal/bench"
)

func (b *benchmark) mcp() ([]row, error) {
	m, err := b.lab.New(b.ctx, 0)
	if err != nil {
		return nil, err
	}
	r, err := b.interleave(b.runs.Quick(),
		bench.Only(func() error { return b.execByMCP(m.Name()) }),
		m.ExecTrial(b.ctx))
	if err != nil {
		return nil, err
	}
	return []row{compare("`true` through MCP", r[0].Took, "by REST", r[1].Took, 1.5)}, nil
}

func (b *benchmark) execByMCP(machine string) error {
	call := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"exec","arguments":{"sprite":%q,"argv":["true"]}}}`, machine)
	req, err := http.NewRequestWithContext(b.ctx, http.MethodPost, b.server.URL+"/mcp", strings.NewReader(call))
	if err != nil {
		return err
	}
	req.Header = http.Header{
		"Authorization": {"Bearer " + b.server.Token},
		"Content-Type":  {"application/json"},
		"Accept":        {"application/json, text/event-stream"},
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if !bytes.Contains(answer, []byte(`"exit_code":0`)) {
		return errors.Join(err, fmt.Errorf("the tool answered %s", answer))
	}
	return err
}
