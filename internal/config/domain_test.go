package config

import (
	"path/filepath"
	"reflect"
	"testing"
)

func TestDomainSettings(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	s := server(t, command(t, "domain = 'Bücher.Example.:8443'\ntls_key = '/key.pem'", "--tls-cert", "site.pem"))
	want := Domain{
		Name: "xn--bcher-kva.example", Port: 8443, Listen: ":443",
		CertFile: filepath.Join(dir, "site.pem"), KeyFile: "/key.pem", ACMECA: defaultACMECA,
	}
	if s.Domain != want {
		t.Errorf("got %+v, want %+v", s.Domain, want)
	}
	t.Chdir("/")
	if got := server(t, command(t, "", s.Flags...)); !reflect.DeepEqual(got, s) {
		t.Errorf("another process gets %+v, want %+v", got, s)
	}
}

func TestDomainSettingsThatDoNotGoTogether(t *testing.T) {
	const files = "tls_cert = '/a'\ntls_key = '/b'\n"
	for file, want := range map[string]string{
		"domain = 'example.com'\ntls_cert = '/a'": "go together",
		files: "needs --domain",
		files + "domain = 'example.com'\nhttps_listen = 'OFF'": "give the certificate to the proxy",
		"domain = 'localhost'":                                 "leave --domain out",
		"domain = 'corp.internal'":                             "--tls-cert",
	} {
		_, err := Server(command(t, file))
		wantError(t, err, want)
	}
}
