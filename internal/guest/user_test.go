package guest_test

import (
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/wire"
)

func TestOldAgentIsNotGivenAnotherUser(t *testing.T) {
	for capabilities, refused := range map[string]bool{`["exec"]`: true, `["exec","user"]`: false} {
		ctx, c := scripted(t, []byte(message(wire.KindReply, `{"id":"1","capabilities":`+capabilities+`}`)))
		if _, err := c.Prepare(ctx, wire.Prepare{}); err != nil {
			t.Fatal(err)
		}
		if _, err := c.StartDetached(ctx, wire.Command{}); err != nil {
			t.Errorf("%s, without a user: %v", capabilities, err)
		}
		_, detachedErr := c.StartDetached(ctx, wire.Command{User: "root"})
		session, err := c.Start(ctx, wire.Command{User: "root"}, wire.Attach{})
		if err == nil {
			session.Close()
		}
		for _, err := range []error{err, detachedErr} {
			if refused != (err != nil) || refused && !strings.Contains(err.Error(), "restart the machine") {
				t.Errorf("%s: got %v", capabilities, err)
			}
		}
	}
}
