package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// SignIn is the settings of single sign-on, which is off if Issuer is empty.
type SignIn struct {
	Issuer, ClientID string
	// SecretFile holds the client secret. Only its path is a setting, since settings
	// are passed on as flags, which every user of the host can read.
	SecretFile string
	Joins      []Join
	// TokenLifetime is that of a token from "roost login".
	TokenLifetime time.Duration
}

// Join lets the people of an email domain into an organization.
type Join struct {
	Domain, Org, Role string
}

func addSignInFlags(flags *pflag.FlagSet) {
	flags.Var(newValue("url", "", parseIssuer), "oidc-issuer", "OpenID Connect provider for single sign-on")
	flags.Var(newValue("id", "", parseClientID), "oidc-client-id", "this server's client id at the provider")
	flags.Var(newValue(pathKind, "", parseFile), "oidc-client-secret-file", "file that holds the client secret (default: a public client)")
	flags.Var(newValue("rules", "", parseJoins), "oidc-join", "who joins with no invitation, as DOMAIN=ORG:ROLE, with commas between")
	flags.Var(newValue("duration", "720h", parseLoginLifetime), "login-lifetime", "how long a token from roost login lasts")
}

func signInOf(all *pflag.FlagSet) (SignIn, error) {
	s := SignIn{
		Issuer: parsed[string](all, "oidc-issuer"), ClientID: parsed[string](all, "oidc-client-id"),
		SecretFile: parsed[string](all, "oidc-client-secret-file"), Joins: parsed[[]Join](all, "oidc-join"),
		TokenLifetime: parsed[time.Duration](all, "login-lifetime"),
	}
	switch {
	case (s.Issuer == "") != (s.ClientID == ""):
		return s, errors.New("--oidc-issuer and --oidc-client-id go together; the provider shows both where you register roost")
	case s.Issuer == "" && (s.SecretFile != "" || len(s.Joins) > 0):
		return s, errors.New("--oidc-client-secret-file and --oidc-join need --oidc-issuer and --oidc-client-id")
	case s.Issuer != "" && s.SecretFile == "" && os.Getenv(variable("oidc-client-secret")) != "":
		return s, errors.New("ROOST_OIDC_CLIENT_SECRET is not read; put the secret in a file, and name it with --oidc-client-secret-file")
	}
	return s, nil
}

// ClientSecret reads the secret, which is "" for a public client.
func (s SignIn) ClientSecret() (string, error) {
	if s.SecretFile == "" {
		return "", nil
	}
	file, err := os.Open(s.SecretFile)
	if err != nil {
		return "", fmt.Errorf("--oidc-client-secret-file: %w", err)
	}
	defer file.Close()
	secret, err := ReadSecret(file)
	if err != nil {
		return "", fmt.Errorf("--oidc-client-secret-file: %s %w", s.SecretFile, err)
	}
	return secret, nil
}

func parseIssuer(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	u, err := url.Parse(text)
	switch {
	case err == nil && u.User != nil:
		return "", errors.New("an issuer has no user or password; use --oidc-client-id and --oidc-client-secret-file")
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" || strings.ContainsAny(text, "?#"):
		return "", fmt.Errorf("%q is not the URL of an issuer; one looks like https://accounts.example.com", text)
	case u.Scheme == "http" && !isLoopback(u.Hostname()):
		return "", fmt.Errorf("whoever is on the way to %q could sign in as anyone; use https", text)
	}
	u.Host = foldHost(u.Host)
	return strings.TrimSuffix(u.String(), "/.well-known/openid-configuration"), nil
}

func parseClientID(text string) (string, error) {
	if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%+q is not a client id; copy it again from the provider", text)
	}
	return text, nil
}

var (
	joinRule   = regexp.MustCompile(`^@?([^=:@]+)(?:=([a-z][a-z0-9-]*)(?::([a-z]+))?)?$`)
	joinSpaces = regexp.MustCompile(`[\s\p{Zs}]*([=:])[\s\p{Zs}]*`)
)

// parseJoins takes a list of DOMAIN[=ORG[:ROLE]].
func parseJoins(text string) (joins []Join, _ error) {
	text = joinSpaces.ReplaceAllString(text, "$1")
	for _, item := range listItems(text) {
		bad := fmt.Errorf("%q is not a rule; write it like example.com=acme:member, with no * and no name before an @", item)
		match := joinRule.FindStringSubmatch(strings.ToLower(item))
		if match == nil {
			return nil, bad
		}
		domain, err := parseDomain(match[1])
		if err != nil || !strings.Contains(domain.Name, ".") {
			return nil, bad
		}
		join := Join{Domain: domain.Name, Org: cmp.Or(match[2], "default")}
		if join.Role, err = oneOf("admin", "member", "viewer")(cmp.Or(match[3], "member")); err != nil {
			return nil, fmt.Errorf("the role %w", err)
		}
		if slices.ContainsFunc(joins, func(j Join) bool { return j.Domain == join.Domain && j.Org == join.Org }) {
			return nil, fmt.Errorf("%s joins %s twice; keep one of the two rules", join.Domain, join.Org)
		}
		joins = append(joins, join)
	}
	return joins, nil
}

func parseLoginLifetime(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err != nil || d < time.Minute || d > 366*24*time.Hour {
		return 0, fmt.Errorf("%q is not a time from a minute to a year; write it like 12h, or 720h for 30 days", text)
	}
	return d, nil
}
