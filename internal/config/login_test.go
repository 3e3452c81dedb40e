package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

const provider = "oidc_issuer = 'https://id.example.com'\noidc_client_id = 'roost'\n"

func TestSignInAsPeopleWriteIt(t *testing.T) {
	want := []Join{{"example.com", "default", "member"}, {"example.org", "acme", "viewer"}}
	for _, rules := range []string{
		`["example.com", "example.org=acme:viewer"]`, `"@Example.COM., example.org = Acme : Viewer"`,
		`"example.com=default:member example.org.=acme:viewer"`,
	} {
		if s := server(t, command(t, provider+"oidc_join = "+rules)); !reflect.DeepEqual(s.SignIn.Joins, want) {
			t.Errorf("%s gave %v", rules, s.SignIn.Joins)
		}
	}
	s := server(t, command(t, provider, "--oidc-issuer", "https://ID.example.com./Realm/.well-known/openid-configuration"))
	if s.SignIn.Issuer != "https://id.example.com/Realm" {
		t.Errorf("the issuer is %s", s.SignIn.Issuer)
	}
}

func TestSignInMistakes(t *testing.T) {
	for file, want := range map[string]string{
		"oidc_issuer = 'http://id.example.com'":              "use https",
		"oidc_issuer = 'id.example.com'":                     "line 1: oidc_issuer",
		"oidc_issuer = 'https://a:hush@id.example.com'":      "no user or password",
		"oidc_issuer = 'https://id.example.com'":             "go together",
		"oidc_join = 'example.com'":                          "need --oidc-issuer",
		provider + "oidc_join = '*.example.com'":             "line 3: oidc_join",
		provider + "oidc_join = 'dev@example.com'":           "no name before an @",
		provider + "oidc_join = 'example.com acme'":          `"acme" is not a rule`,
		provider + "oidc_join = 'example.com=acme:owner'":    "admin, member, viewer",
		provider + "oidc_join = 'example.com, EXAMPLE.com.'": "twice",
		provider + "oidc_client_secret = 'hush'":             "oidc_client_secret_file",
		provider + "oidc_client_secret = hush":               "line 3",
		provider + "login_lifetime = 0":                      "a minute to a year",
	} {
		_, err := Server(command(t, file))
		if wantError(t, err, want); err != nil && strings.Contains(err.Error(), "hush") {
			t.Errorf("the error shows a secret: %v", err)
		}
	}
	flags := command(t, provider)
	t.Setenv("ROOST_OIDC_CLIENT_SECRET", "hush")
	_, err := Server(flags)
	wantError(t, err, "--oidc-client-secret-file")
}

func TestClientSecretStaysInItsFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secret")
	s := server(t, command(t, provider, "--oidc-client-secret-file", write(t, file, "hush")))
	if flags := strings.Join(s.Flags, " "); strings.Contains(flags, "hush") || !strings.Contains(flags, file) {
		t.Errorf("the server would be started with %s", flags)
	}
	for _, text := range []string{"hush", "\ufeffhush\r\n", "\xff\xfeh\x00u\x00s\x00h\x00\r\x00\n\x00", "\n hush\u00a0\n\n"} {
		write(t, file, text)
		if got, err := s.SignIn.ClientSecret(); got != "hush" || err != nil {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "id\nhush\n", "secret = hush", strings.Repeat("hush", maxSecretBytes)} {
		write(t, file, text)
		if _, err := s.SignIn.ClientSecret(); err == nil || !strings.Contains(err.Error(), file) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%.20q gave the error %v", text, err)
		}
	}
}

func keep(t *testing.T, logins ...Login) *Credentials {
	t.Helper()
	c, err := ReadCredentials()
	for _, login := range logins {
		if err == nil {
			_, err = c.Keep(login)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestALoginGoesOnlyToItsServer(t *testing.T) {
	const remote = "https://roost.example"
	flags := command(t, "data = '"+t.TempDir()+"'")
	keep(t, Login{URL: remote, Org: "acme", Token: "kept"})
	for url, want := range map[string]string{
		"": "kept", remote + "/": "kept", "HTTPS://Roost.Example.:443": "kept",
		"http://roost.example": "", "http://roost.example:443": "", remote + ":8443": "", remote + "/other": "", "https://web.roost.example": "",
		remote + ".example": "", remote + "@other.example": "", "http://" + DefaultListen: "",
	} {
		t.Setenv("ROOST_URL", url)
		if e, err := Client(flags); e.Token != want || (err == nil) != (want != "") || err == nil && e.URL != remote {
			t.Errorf("%q: got %+v, %v", url, e, err)
		}
	}
}

func TestThePlaceOfLogins(t *testing.T) {
	const local, remote = "http://127.0.0.1:7701", "https://roost.example"
	here, empty := t.TempDir(), t.TempDir()
	write(t, filepath.Join(here, "server.url"), local)
	write(t, filepath.Join(here, "admin.token"), "admin")
	for name, c := range map[string]struct {
		data       string
		args       []string
		url, token string
	}{
		"this host's server comes first": {here, nil, local, "admin"},
		"unless its URL is asked for":    {here, []string{"--url", local}, local, "local"},
		"the latest login":               {empty, nil, remote, "beta"},
		"an organization's login":        {empty, []string{"--org", "ACME"}, remote, "acme"},
		"no other organization's":        {empty, []string{"--org", "gamma"}, "http://" + DefaultListen, ""},
		"but the operator's":             {here, []string{"--url", local, "--org", "gamma"}, local, "local"},
		"a token beats a login":          {empty, []string{"--url", remote, "--token", "set"}, remote, "set"},
		"a token follows no login":       {empty, []string{"--token", "set"}, "http://" + DefaultListen, "set"},
		"nor does a named directory":     {here, []string{"--data", empty}, "http://" + DefaultListen, ""},
	} {
		flags := command(t, "data = '"+c.data+"'", c.args...)
		keep(t, Login{URL: local, Token: "local", Operator: true}, Login{URL: remote, Org: "acme", Token: "acme"}, Login{URL: remote, Org: "beta", Token: "beta"})
		if e, err := Client(flags); e.URL != c.url || e.Token != c.token || (err == nil) != (c.token != "") {
			t.Errorf("%s: got %+v, %v", name, e, err)
		}
	}

	flags := command(t, "", "--data", here, "--url", remote)
	path := keep(t, Login{URL: remote, Token: "old", ExpiresAt: time.Now().Add(-time.Hour)}).Path
	_, err := Client(flags)
	wantError(t, err, "expired", "roost login "+remote)
	write(t, path, `{"logins": [{"token": hush`)
	_, err = Client(flags)
	wantError(t, err, path, "delete it")
	if err := flags.Set("url", local); err != nil {
		t.Fatal(err)
	}
	if e, err := Client(flags); err != nil || e.Token != "admin" {
		t.Errorf("a damaged file keeps the admin token from its server: %+v, %v", e, err)
	}
}

func TestCredentialsAreTheirOwnersAlone(t *testing.T) {
	dir := t.TempDir()
	target, link := write(t, filepath.Join(dir, "target"), "\ufeff{}\r\n"), filepath.Join(dir, "link")
	if err := os.Chmod(target, 0o644); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}
	t.Setenv("ROOST_CREDENTIALS", link)
	keep(t, Login{URL: "https://roost.example", Token: "first"}, Login{URL: "https://roost.example/", Token: "second"})
	if info, err := os.Stat(target); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	if logins := keep(t).Logins; len(logins) != 1 || logins[0].Token != "second" {
		t.Errorf("the file holds %v", logins)
	}
	wantError(t, (&Credentials{Path: dir}).Save(), "is not a file")
}

func TestServerURLs(t *testing.T) {
	for text, want := range map[string]string{
		"Roost.Example": "https://roost.example", "localhost:7700/": "http://localhost:7700", "[::1]:7700": "http://[::1]:7700",
		"HTTP://10.0.0.1:7700": "http://10.0.0.1:7700", "ftp://roost.example": "", "dev@example.com": "", "https://roost.example/?a": "",
	} {
		if got, err := ServerURL(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%s gave %q, %v", text, got, err)
		}
	}
}
