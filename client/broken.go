package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"
)

// inquiryLimit bounds the question of why a stream broke.
const inquiryLimit = 3 * time.Second

// inquest explains the break of a stream. The server breaks a stream whose token has
// ended or has a lower role, and can say so only in answer to another request. Any
// other break is left as it is. A pointer to one keeps exported types comparable.
type inquest struct{ explain func(broke error) error }

// inquest is for a stream that begins now.
func (c *Client) inquest(ctx context.Context) *inquest {
	began := time.Now()
	refusal := sync.OnceValue(func() error {
		ctx, cancel := context.WithTimeout(ctx, inquiryLimit)
		defer cancel()
		// The server counts back from when the question arrives.
		address := c.address(whoAmIPath, url.Values{"role_kept_for": {(time.Since(began) + inquiryLimit).String()}})
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return nil
		}
		req.Header = c.header()
		resp, err := c.http.Do(req)
		if err != nil {
			return nil
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusForbidden {
			return nil
		}
		return responseError(resp)
	})
	return &inquest{func(broke error) error {
		if broke == nil || c.token == "" || ctx.Err() != nil || errors.Is(broke, ErrUnreachable) || refusal() == nil {
			return broke
		}
		return cutError{refusal: refusal(), broke: broke}
	}}
}

// cutError is both the break and the reason for it.
type cutError struct{ refusal, broke error }

func (e cutError) Error() string { return fmt.Sprint("the server ended the connection: ", e.refusal) }

func (e cutError) Unwrap() []error { return []error{e.refusal, e.broke} }

// explainedBody is a response's body that says why it broke.
type explainedBody struct {
	io.ReadCloser
	*inquest
}

func (b explainedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if !errors.Is(err, io.EOF) {
		err = b.explain(err)
	}
	return n, err
}
