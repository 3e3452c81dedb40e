package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
)

// BuildBuiltIn builds a built-in image anew from its recipe, and writes
// lines of progress to progress, which may be nil. The build goes on if ctx ends.
// Only the operator may replace one that has been built.
func (c *Client) BuildBuiltIn(ctx context.Context, name string, progress io.Writer) (Image, error) {
	return c.streamImage(ctx, request{method: http.MethodPost, path: imagePath(name) + "/build"}, progress)
}

// createWatching sends the request for a new machine, and shows the build of its
// image if it needs one.
func (c *Client) createWatching(ctx context.Context, create request, options MachineOptions) (MachineInfo, error) {
	attempt := create
	attempt.query = url.Values{"build": {"false"}}
	info, err := fetchTimedMachine(ctx, c, attempt)
	if e, ok := errors.AsType[*Error](err); !ok || e.Code != "image_not_built" {
		return info, err
	}
	images, err := c.Images(ctx)
	if e, ok := errors.AsType[*Error](err); ok && e.StatusCode == http.StatusForbidden { // the token may only create
		return fetchTimedMachine(ctx, c, create)
	} else if err != nil {
		return info, err
	}
	for _, img := range images {
		if img.Name == options.Image || options.Image == "" && img.Default {
			build := request{method: http.MethodPost, path: imagePath(img.Name) + "/build", query: url.Values{"if_missing": {"true"}}}
			if _, err := c.streamImage(ctx, build, options.BuildProgress); err != nil {
				return info, err
			}
		}
	}
	return fetchTimedMachine(ctx, c, create)
}
