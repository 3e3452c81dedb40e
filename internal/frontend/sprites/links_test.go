package sprites

import (
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/relay"
)

func TestARelayedCallerGetsNoSignInLink(t *testing.T) {
	tokens, admin := openAccounts(t)
	operator, err := tokens.Check(t.Context(), admin)
	must(t, err)
	a, relayed := &api{Config: Config{Tokens: tokens, Log: slog.Default()}}, relay.New(slog.Default())
	relayed.Start(a.serve(a.admitted(route{http.MethodPost, "/v1/sign-in-links", auth.Identify, a.createSignInLink})))
	defer relayed.Close()
	_, err = relayed.Client(relay.Caller{Principal: operator, Via: journal.ViaMCP}).CreateSignInLink(t.Context(), client.SignInLinkOptions{})
	if e, ok := errors.AsType[*client.Error](err); !ok || e.StatusCode != http.StatusForbidden || !strings.Contains(e.Message, "roost open") {
		t.Errorf("got %v", err)
	}
}
