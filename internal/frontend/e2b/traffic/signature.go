package traffic

import (
	"net/http"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/sandbox"
)

// bySignature returns the sandbox whose token signed a URL, and that token's holder. id
// is empty if nothing else names the sandbox.
func (rt *Router) bySignature(*http.Request, string) (sandbox.Sandbox, auth.Principal, error) {
	return sandbox.Sandbox{}, auth.Principal{}, fault.New(fault.Unauthorized, "this request needs the header %s", envdTokenHeader)
}
