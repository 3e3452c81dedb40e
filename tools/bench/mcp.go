package main

import (
	"bytes"
	"fmt"
	"net/http"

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
	answer, err := b.post("/mcp", call, http.Header{"Authorization": {"Bearer " + b.server.Token}, "Accept": {"application/json, text/event-stream"}})
	if err == nil && !bytes.Contains(answer, []byte(`"exit_code":0`)) {
		err = fmt.Errorf("the tool answered %s", answer)
	}
	return err
}
