package client

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"time"
)

// Image is what new machines can start from.
type Image struct {
	Name string `json:"name"`
	// Digest is the SHA-256 of the read-only base. It is empty for a built-in image
	// that has yet to be built.
	Digest string `json:"digest,omitempty"`
	// Source says where the image came from.
	Source  string `json:"source"`
	BuiltIn bool   `json:"built_in"`
	// Default marks the image of a new machine that asks for none.
	Default bool `json:"default"`
	// Bytes is the size of the base, and of a template's disk and memory.
	Bytes   int64       `json:"bytes"`
	Created time.Time   `json:"created_at,omitzero"`
	Config  ImageConfig `json:"config"`
	// Machines were made from an image of this name, and keep it from being deleted.
	Machines []string `json:"machines"`
	// Template is nil unless the image was saved from a machine.
	Template *Template `json:"template,omitempty"`
}

// ImageConfig is what an image says about the commands that run on it.
type ImageConfig struct {
	// Env holds KEY=VALUE pairs.
	Env     []string `json:"env,omitempty"`
	User    string   `json:"user,omitempty"`
	WorkDir string   `json:"workdir,omitempty"`
	// Entrypoint and Cmd are recorded, and not run.
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	// PackageHosts are those that the egress preset "defaults" allows for this image.
	PackageHosts []string `json:"package_hosts,omitempty"`
}

// Template is what an image that was saved from a machine adds to its base.
type Template struct {
	// Base names the image under the template.
	Base      string    `json:"base"`
	Isolation Isolation `json:"isolation"`
	// Memory is set if new machines start with the saved processes running.
	Memory bool `json:"memory"`
	// New machines have this size unless they ask for another.
	CPUs        int   `json:"cpus"`
	MemoryBytes int64 `json:"memory_bytes"`
	DiskBytes   int64 `json:"disk_bytes"`
	Processes   int   `json:"processes"`
}

func imagePath(name string) string { return "/v1/images/" + url.PathEscape(name) }

// Images returns the built-in images, and then the others in order of name.
func (c *Client) Images(ctx context.Context) ([]Image, error) {
	return fetch[[]Image](ctx, c, request{method: http.MethodGet, path: "/v1/images"})
}

// Image describes one image.
func (c *Client) Image(ctx context.Context, name string) (Image, error) {
	return fetch[Image](ctx, c, request{method: http.MethodGet, path: imagePath(name)})
}

// DeleteImage deletes an image. One that is in use gives [ErrConflict].
func (c *Client) DeleteImage(ctx context.Context, name string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: imagePath(name)})
}

// SaveOptions describes a new template.
type SaveOptions struct {
	// Memory starts new machines with the saved processes running.
	Memory bool `json:"memory,omitempty"`
}

// SaveImage makes the machine, as it is, an image that new machines can start from.
// It replaces any image of that name. The machine goes on running.
func (m *Machine) SaveImage(ctx context.Context, name string, options SaveOptions) (Image, error) {
	body := struct {
		Name string `json:"name"`
		SaveOptions
	}{name, options}
	return fetch[Image](ctx, m.client, request{method: http.MethodPost, path: m.path("/image"), json: body})
}

// streamImage sends a request that makes an image, and writes each line of its
// progress to progress, which may be nil.
func (c *Client) streamImage(ctx context.Context, r request, progress io.Writer) (Image, error) {
	body, err := c.open(ctx, r)
	if err != nil {
		return Image{}, err
	}
	defer body.Close()
	for lines := json.NewDecoder(body); ; {
		var line struct {
			Type, Data, Error, Code string
			Status                  int
			Image                   Image
		}
		switch err := nextLine(lines, &line); {
		case err != nil:
			return Image{}, err
		case line.Type == "error":
			return Image{}, &Error{StatusCode: line.Status, Code: line.Code, Message: line.Error}
		case line.Type == "complete":
			return line.Image, nil
		case line.Type == "info" && progress != nil:
			_, _ = io.WriteString(progress, line.Data+"\n") // the image is worth more than its progress
		}
	}
}
