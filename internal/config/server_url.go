package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strings"
)

// ServerURL reads a server's address as people type it. Without a scheme it means
// HTTPS, except on loopback.
func ServerURL(text string) (string, error) {
	full, bare := strings.TrimSpace(text), !strings.Contains(text, "://")
	if bare {
		full = "https://" + full
	}
	u, err := url.Parse(full)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(full, "?#") {
		return "", errors.New("that is not a server's URL; one looks like https://roost.example.com")
	}
	if bare && isLoopback(u.Hostname()) {
		u.Scheme = "http"
	}
	u.Host = foldHost(u.Host)
	return strings.TrimRight(u.String(), "/"), nil
}

// InTheClear reports whether requests to a URL cross a network unencrypted.
func InTheClear(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Scheme == "http" && !isLoopback(u.Hostname())
}

// SameServer reports whether two URLs have one scheme, host, port and path.
func SameServer(a, b string) bool { return serverKey(a) != "" && serverKey(a) == serverKey(b) }

func serverKey(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return ""
	}
	host := foldHost(u.Hostname())
	if host == "localhost" {
		host = "127.0.0.1"
	}
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	return u.Scheme + "://" + net.JoinHostPort(host, port) + strings.TrimRight(u.Path, "/")
}
