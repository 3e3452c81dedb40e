package client

import (
	"context"
	"errors"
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

	// Search has words, each of which must be in the name, the image or a label, in any case.
	Search string
	// Labels, if set, are those that a machine must all have. The pointer keeps options comparable.
	Labels *[]string
	// State, if set, leaves out the machines in any other.
	State State
	// Skip is how many machines to pass over.
	Skip int
	// Count asks for [MachinePage.Matching].
	Count bool
}

// MachinePage is some machines, in order of name.
type MachinePage struct {
	Machines []MachineInfo `json:"sprites"`
	// Next is empty on the last page.
	Next string `json:"next_continuation_token"`
	// Matching counts, by state, all the machines that Prefix, Search and Labels leave.
	Matching map[State]int `json:"matching,omitempty"`
}

// ListMachinePage returns one page of [Client.ListMachines].
func (c *Client) ListMachinePage(ctx context.Context, options MachinePageOptions) (MachinePage, error) {
	query := url.Values{"prefix": {options.Prefix}}
	if options.Labels != nil {
		query["label"] = *options.Labels
	}
	if options.Search != "" {
		query.Set("search", options.Search)
	}
	if options.State != "" {
		query.Set("state", string(options.State))
	}
	if options.Skip != 0 {
		query.Set("skip", strconv.Itoa(options.Skip))
	}
	// An older server ignores these, and gives itself away by not counting.
	recent := options.Search != "" || len(query["label"]) > 0 || options.State != "" || options.Skip != 0 || options.Count
	if recent {
		query.Set("count", "true")
	}
	if options.Limit != 0 {
		query.Set("max_results", strconv.Itoa(options.Limit))
	}
	if options.After != "" {
		query.Set("continuation_token", options.After)
	}
	page, err := fetch[MachinePage](ctx, c, request{method: http.MethodGet, path: machinesPath, query: query})
	if err == nil && recent && page.Matching == nil {
		return MachinePage{}, errors.New("this server is too old to search, filter, skip or count machines; upgrade it, or leave those out")
	}
	if !options.Count {
		page.Matching = nil
	}
	return page, err
}
