package auth

// These are all the routes that answer without a credential, apart from the URL
// of a machine that its owner has made public. Loopback is no exception.
const (
	// On the server's own host.
	OpenHealth     = "GET /healthz"
	OpenSignInForm = "GET " + SignInPath
	OpenSignIn     = "POST " + SignInPath
	OpenSignOut    = "POST " + SignOutPath

	// On a machine's host. It trades a one-time code for a cookie.
	OpenEnter = "GET " + EnterPath
)

// The paths of a browser's sign-in.
const (
	SignInPath  = "/.roost/sign-in"
	SignOutPath = "/.roost/sign-out"
	EnterPath   = "/.roost/enter"
)
