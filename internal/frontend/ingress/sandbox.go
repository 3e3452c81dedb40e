package ingress

import "net/http"

// ServeSandboxPorts gives h the requests for ports 49983 and 49999 of a sandbox, with
// the headers E2b-Sandbox-Id and E2b-Sandbox-Port set from their host. h admits them
// itself. Call it before serving.
func (in *Ingress) ServeSandboxPorts(h http.Handler) { in.sandboxPorts = h }
