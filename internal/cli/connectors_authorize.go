package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

const (
	// defaultRedirect has a fixed port, since most providers want it registered.
	defaultRedirect = "http://127.0.0.1:7781/callback"
	consentPatience = 15 * time.Minute
)

func connectorAuthorizeCommand() *cobra.Command {
	var (
		redirect string
		scopes   []string
	)
	cmd := &cobra.Command{
		Use:   "authorize CONNECTOR",
		Short: "Give an OAuth connector its token, through a browser",
		Long: `Give an OAuth connector its token, through a browser.

It prints the provider's page, and waits for the redirect on this computer. If the
browser is elsewhere, paste the address at which it ends. The tokens go from the
provider straight to the server.`,
		Example: `  roost connector authorize github
  roost connector authorize slack --redirect-uri https://example.com/done --scope chat:write`,
		Args:              takes("CONNECTOR"),
		ValidArgsFunction: completeConnector,
		RunE: onConnector(func(cmd *cobra.Command, c *client.Client, found client.Connector) error {
			if found.OAuth == nil {
				return fmt.Errorf("connector %q has a key, and no OAuth application; to replace the key: roost connector update %[1]s --new-secret", found.Name)
			}
			flow, err := c.AuthorizeConnector(cmd.Context(), found, redirect, scopes...)
			if err != nil {
				return err
			}
			code, err := awaitConsent(cmd, flow, redirect)
			if err != nil {
				return err
			}
			if found, err = c.CompleteConnector(cmd.Context(), found, flow.State, code); err != nil {
				return err
			}
			return reportConnector(cmd, "Authorized", found)
		}),
	}
	cmd.Flags().StringVar(&redirect, "redirect-uri", defaultRedirect, "the `URL` that is registered with the provider")
	cmd.Flags().StringSliceVar(&scopes, "scope", nil, "`scopes` to ask for (default: the connector's)")
	return withJSON(cmd)
}

// awaitConsent returns the code of the first redirect, received or pasted, that has the flow's state.
func awaitConsent(cmd *cobra.Command, flow client.ConnectorAuthorization, redirect string) (string, error) {
	ctx, cancel := context.WithTimeout(cmd.Context(), consentPatience)
	defer cancel()
	answers := make(chan url.Values, 1)
	offer := func(query url.Values) bool {
		if query.Get("state") != flow.State {
			return false
		}
		select {
		case answers <- query:
		default:
		}
		return true
	}
	stop, err := receiveRedirect(redirect, offer)
	if err != nil {
		notef(cmd, "The redirect cannot be received here: %v", err)
	}
	notef(cmd, "Open this page, and approve:\n\n  %s\n\nIf the browser ends at a page that does not load, paste its address here.", flow.URL)
	pasted := make(chan struct{})
	go func() {
		for lines := bufio.NewScanner(cmd.InOrStdin()); lines.Scan(); {
			if u, err := url.Parse(strings.Trim(lines.Text(), "\ufeff \t")); err == nil && offer(u.Query()) {
				return
			}
			notef(cmd, "That is not the address of this authorization; copy all of it, with its code and its state.")
		}
		close(pasted)
	}()
	var noMore <-chan struct{} = pasted
	if stop != nil {
		defer stop()
		noMore = nil
	}
	select {
	case query := <-answers:
		if query.Has("error") {
			return "", fmt.Errorf("the provider refused: %.100s %.300s", query.Get("error"), query.Get("error_description"))
		}
		return query.Get("code"), nil
	case <-noMore:
		return "", errors.New("no address was pasted, so the connector is as it was")
	case <-ctx.Done():
		return "", errors.New("nobody approved in time, so the connector is as it was")
	}
}

// receiveRedirect listens at a redirect URI on the loopback. For any other, stop is nil.
func receiveRedirect(redirect string, offer func(url.Values) bool) (stop func(), _ error) {
	u, err := url.Parse(redirect)
	if err != nil || u.Scheme != "http" || u.Port() == "" || !slices.Contains([]string{"127.0.0.1", "::1", "localhost"}, u.Hostname()) {
		return nil, err
	}
	listener, err := net.Listen("tcp", u.Host)
	if err != nil {
		return nil, err
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !offer(r.URL.Query()) {
			http.Error(w, "This is not the authorization that roost waits for.", http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, "You can close this page, and go back to the terminal.\n") // the browser may have left
	})}
	go func() { _ = server.Serve(listener) }() // ends at stop
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = server.Shutdown(ctx) // a browser may keep a spare connection
	}, nil
}
