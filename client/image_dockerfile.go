package client

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
)

// BuildOptions are the choices of [Client.BuildImage].
type BuildOptions struct {
	// Context is a tar archive of the files that the Dockerfile may copy. It may be
	// compressed, or nil. The server applies no .dockerignore to it.
	Context io.Reader `json:"-"`
	// Args holds values for the Dockerfile's ARG instructions.
	Args map[string]string `json:"args,omitempty"`
	// Target names the stage to build. Without one, it is the last.
	Target string `json:"target,omitempty"`
	// Credentials are for images that the server has to pull, by their references as
	// the Dockerfile has them.
	Credentials map[string]RegistryCredentials `json:"credentials,omitempty"`
	// These describe the machines that the steps run in, as in [MachineOptions].
	Isolation   Isolation `json:"isolation,omitempty"`
	CPUs        int       `json:"cpus,omitempty"`
	MemoryBytes int64     `json:"memory_bytes,omitempty"`
	// Progress, if set, gets a line for each step, and the lines that it prints.
	Progress io.Writer `json:"-"`
}

// BuildImage makes an image from the text of a Dockerfile, whose steps run in a
// machine. An image that has the name already is replaced. The end of ctx cancels
// the build.
func (c *Client) BuildImage(ctx context.Context, name string, dockerfile []byte, options BuildOptions) (Image, error) {
	// Writes to a buffer cannot fail, and neither can the encoding of strings.
	var head bytes.Buffer
	form := multipart.NewWriter(&head)
	encoded, _ := json.Marshal(options)
	_ = form.WriteField("options", string(encoded))
	_ = form.WriteField("dockerfile", string(dockerfile))
	parts := []io.Reader{&head}
	if options.Context != nil {
		_, _ = form.CreateFormFile("context", "context.tar")
		parts = append(parts, options.Context)
	}
	parts = append(parts, strings.NewReader("\r\n--"+form.Boundary()+"--\r\n"))
	return c.streamImage(ctx, request{
		method: http.MethodPost, path: imagePath(name) + "/dockerfile", body: io.MultiReader(parts...), contentType: form.FormDataContentType(),
	}, options.Progress)
}
