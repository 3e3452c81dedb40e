package auth

import "strings"

// These are all the routes that answer without a credential, apart from the URL
// of a machine that its owner has made public. Loopback is no exception.
const (
	// In the API.
	OpenHealth       = "GET /healthz"
	OpenStartLogin   = "POST /v1/login"
	OpenCollectLogin = "POST /v1/login/token"

	// On the server's own host.
	OpenSignInForm   = "GET " + SignInPath
	OpenSignIn       = "POST " + SignInPath
	OpenSignOut      = "POST " + SignOutPath
	OpenSingleSignOn = "POST " + SingleSignOnPath
	OpenCallback     = "GET " + CallbackPath
	OpenLoginForm    = "GET " + LoginPath
	OpenLoginAnswer  = "POST " + LoginPath

	// For MCP clients, on any host but a machine's. Only a signed-in person's consent
	// makes them give a token.
	OpenResourceMetadata    = "GET /.well-known/oauth-protected-resource"
	OpenMCPResourceMetadata = "GET /.well-known/oauth-protected-resource/mcp"
	OpenIssuerMetadata      = "GET /.well-known/oauth-authorization-server"
	OpenRegister            = "POST /oauth/register"
	OpenAuthorize           = "GET /oauth/authorize"
	OpenToken               = "POST /oauth/token"
	OpenRevoke              = "POST /oauth/revoke"

	// In the console. A browser also gets, at any of its paths, the empty document
	// that loads these files.
	OpenConsoleAssets       = "GET /console/-/assets/{version}/{file...}"
	OpenConsoleSignIn       = "POST " + ConsoleEntryPath + "/token"
	OpenConsoleSingleSignOn = "POST " + ConsoleEntryPath + "/sso"
	OpenSignInLinkPage      = "GET " + SignInLinkPath
	OpenSignInLink          = "POST " + ConsoleEntryPath + "/link"
	// Past their first page, these take the secret of a shell link in place of a sign-in.
	OpenShellLinkPage   = "GET " + ShellLinkPath + "/{name}"
	OpenShellLink       = "POST " + ShellLinkPath + "/{name}"
	OpenShellLinkSocket = "GET " + ShellLinkPath + "/{name}/socket"

	// In the console too. The ticket is good for one download, within seconds of a sign-in's asking.
	OpenConsoleDownload = "GET /console/-/download/{ticket}"

	// For a sandbox that a header or the Host names. It tells only whether that one runs. A
	// browser's preflight for any of a sandbox's routes is answered too, alike for all.
	OpenSandboxHealth = "GET /health"

	// In E2B's API. The ticket in its query stores one archive, for an hour, while the token that asked may build.
	OpenTemplateUpload = "PUT /templates/uploads"

	// On a machine's host. It trades a one-time code for a cookie.
	OpenEnter = "GET " + EnterPath
)

// The paths of a browser's sign-in.
const (
	SignInPath  = "/.roost/sign-in"
	SignOutPath = "/.roost/sign-out"
	EnterPath   = "/.roost/enter"
	// SingleSignOnPath sends a browser to the provider, which sends it back to CallbackPath.
	SingleSignOnPath = "/.roost/sso"
	CallbackPath     = "/.roost/callback"
	// LoginPath is where a user answers "roost login".
	LoginPath = "/.roost/login"

	ConsolePath = "/console"
	// ConsoleEntryPath leads the console's ways to sign in. It lies where a browser sends
	// the cookie for private URLs, which they replace.
	ConsoleEntryPath = "/.roost/console"
	// A link has its secret as the fragment. A shell link's path goes on with the machine's name.
	SignInLinkPath = ConsolePath + "/-/open"
	ShellLinkPath  = ConsolePath + "/-/shell"
)

// InConsole reports whether a path, which may have a query, is a page of the console.
func InConsole(path string) bool {
	rest, ok := strings.CutPrefix(path, ConsolePath)
	return ok && (rest == "" || rest[0] == '/' || rest[0] == '?')
}
