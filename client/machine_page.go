package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
)

// MachinePageOptions says which page [Client.ListMachinePage] returns.
type MachinePageOptions struct {
	Prefix string // of the name
	// Limit is the most machines wanted. The server has a limit too, which 0 stands for.
	Limit int
	// After is the Next of the page before.
	After string
}

// MachinePage is some machines, in order of name.
type MachinePage struct {
	Machines []MachineInfo `json:"sprites"`
	// Next is empty on the last page.
	Next string `json:"next_continuation_token"`
}

// ListMachinePage returns one page of [Client.ListMachines].
func (c *Client) ListMachinePage(ctx context.Context, options MachinePageOptions) (MachinePage, error) {
	query := url.Values{"prefix": {options.Prefix}}
	if options.Limit != 0 {
		query.Set("max_results", strconv.Itoa(options.Limit))
	}
	if options.After != "" {
		query.Set("continuation_token", options.After)
	}
	return fetch[MachinePage](ctx, c, request{method: http.MethodGet, path: machinesPath, query: query})
}
