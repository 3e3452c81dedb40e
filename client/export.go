package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
)

// ExportOptions are the choices of [Machine.Export].
type ExportOptions struct {
	// Checkpoint is the id of one whose files to take, in place of the present ones.
	Checkpoint string
}

// Export returns the machine as one file, which [Client.ImportMachine] takes on any
// server. The machine is neither stopped nor woken. The file is whole only if reading
// ends with io.EOF, and holds every secret in the machine's files and environment.
func (m *Machine) Export(ctx context.Context, options ExportOptions) (io.ReadCloser, error) {
	query := url.Values{}
	if options.Checkpoint != "" {
		query.Set("checkpoint", options.Checkpoint)
	}
	return m.client.open(ctx, request{method: http.MethodGet, path: m.path("/export"), query: query})
}

// ImportMachineOptions are the choices of [Client.ImportMachine]. A zero field leaves
// what the file says.
type ImportMachineOptions struct {
	Name string
	// Isolation is the server's default if it is empty, whatever the machine had.
	Isolation              Isolation
	CPUs                   int
	MemoryBytes, DiskBytes int64
	// NoLabels leaves out the file's labels, which may lead to connectors.
	NoLabels bool
	// Region and Node are as in [MachineOptions].
	Region, Node string
}

// ImportedMachine is a machine that was made of a file.
type ImportedMachine struct {
	MachineInfo
	// Notes are sentences for the user: what did not come along, and what the file has set.
	Notes []string `json:"notes"`
}

// ImportMachine makes a machine of a file from [Machine.Export], and boots it. A file
// that is cut or altered is refused, and leaves nothing behind.
func (c *Client) ImportMachine(ctx context.Context, file io.Reader, options ImportMachineOptions) (ImportedMachine, error) {
	query := url.Values{}
	for key, text := range map[string]string{"name": options.Name, "isolation": string(options.Isolation), "region": options.Region, "node": options.Node} {
		if text != "" {
			query.Set(key, text)
		}
	}
	for key, n := range map[string]int64{"cpus": int64(options.CPUs), "memory_bytes": options.MemoryBytes, "disk_bytes": options.DiskBytes} {
		if n != 0 {
			query.Set(key, strconv.FormatInt(n, 10))
		}
	}
	if options.NoLabels {
		query.Set("labels", "false")
	}
	return fetch[ImportedMachine](ctx, c, request{
		method: http.MethodPost, path: "/v1/imports", query: query, body: file, contentType: "application/octet-stream",
	})
}
