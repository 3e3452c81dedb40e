package e2e

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/devhost/child"
	"github.com/roostvm/roost/internal/roosttest"
	"github.com/roostvm/roost/internal/testnet"
)

const urlDomain = "roost.test"

// writeCertificate puts a self-signed certificate and its key in one file, and
// returns what trusts it.
func writeCertificate(t *testing.T, path string, names ...string) *tls.Config {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	model := &x509.Certificate{DNSNames: names, IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, model, model, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	must(t, os.WriteFile(path, both, 0o600))
	return trusting(both)
}

func trusting(certificates []byte) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificates)
	return &tls.Config{RootCAs: roots}
}

func TestURLsWithAGivenCertificate(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "site.pem")
	trust := writeCertificate(t, file, urlDomain, "*."+urlDomain)
	s := newSite(t, roosttest.Options{Args: []string{"--domain", urlDomain, "--tls-cert", file, "--tls-key", file}})
	u := urlSite{site: s, web: s.create("web"), address: "https://web." + urlDomain, stranger: s.visitor(t, trust)}
	u.web.runWebApp(8080)
	owner := u.stranger.withToken(s.Token)

	owner.get("https://"+urlDomain+"/v1/sprites/web", http.StatusOK).has(`"url":"` + u.address + `"`)
	wantGuestSaw(t, owner.see(u.address), "X-Forwarded-Proto", "https", "Authorization", "")
	owner.openSocket(u.address + "/ws")
	wantUnbuffered(owner, u.address)
	u.stranger.get("https://ghost."+urlDomain, http.StatusUnauthorized)
	plain := strings.Replace(s.URL, "127.0.0.1", "web."+urlDomain, 1) + "/v1/sprites"
	if to := owner.get(plain, http.StatusTemporaryRedirect).Header.Get("Location"); to != u.address+"/v1/sprites" {
		t.Errorf("plain HTTP leads to %s", to)
	}

	u.signIn(u.address).see(u.address)
	share := u.web.share(client.ShareOptions{Duration: time.Hour})
	line := u.stranger.get(share.Link, http.StatusOK).Header.Get("Set-Cookie")
	if c, err := http.ParseSetCookie(line); err != nil || !strings.HasPrefix(c.Name, "__Host-") || !c.Secure || !c.HttpOnly || c.Domain != "" {
		t.Errorf("the cookie is %s", line)
	}

	// A renewed certificate is taken up, and a wrong one is not.
	renewed := writeCertificate(t, file, urlDomain, "*."+urlDomain, "renewed."+urlDomain)
	s.visitor(t, renewed).see(share.Link)
	writeCertificate(t, file, "example.com")
	s.visitor(t, renewed).see(share.Link)
	if err := s.Server.Server.Restart(); err == nil || !strings.Contains(err.Error(), "it must cover "+urlDomain) {
		t.Errorf("a start with a certificate for another name: %v", err)
	}
	writeCertificate(t, file, urlDomain, "*."+urlDomain)
}

func TestURLsBehindAProxy(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Args: []string{"--domain", urlDomain + ":8443", "--https-listen", "off"}})
	web := s.create("web")
	web.runWebApp(8080)
	if got := web.info().URL; got != "https://web."+urlDomain+":8443" {
		t.Errorf("the URL is %s", got)
	}
	proxy := s.visitor(t, nil).withToken(s.Token).with("X-Forwarded-For", "192.0.2.9")
	saw := proxy.see(strings.Replace(s.URL, "127.0.0.1", "web."+urlDomain, 1))
	wantGuestSaw(t, saw, "X-Forwarded-Proto", "https", "X-Forwarded-For", "192.0.2.9, 127.0.0.1")
}

const (
	pebbleDirectory = "https://127.0.0.1:14000/dir"
	pebbleRoot      = "https://127.0.0.1:15000/roots/0"
)

// startPebble runs a certificate authority for which every name is the network's
// loopback. file has the certificate of its own API.
func startPebble(t *testing.T, network *testnet.Net, file string) {
	t.Helper()
	answer := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		if q := query.Question[0]; q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.IP{127, 0, 0, 1}}}
		}
		_ = w.WriteMsg(reply) // the challenge fails without it
	})
	udp, tcp := network.ListenPacket("127.0.0.1:8053"), network.Listen("127.0.0.1:8053")
	go func() { _ = dns.ActivateAndServe(nil, udp, answer) }() // until the test closes them
	go func() { _ = dns.ActivateAndServe(tcp, nil, answer) }()

	config := file + ".json"
	must(t, os.WriteFile(config, fmt.Appendf(nil, `{"pebble": {"listenAddress": "127.0.0.1:14000", "managementListenAddress": "127.0.0.1:15000",
		"certificate": %q, "privateKey": %[1]q, "httpPort": 80, "tlsPort": 443}}`, file), 0o600))
	var log bytes.Buffer
	cmd := exec.Command("nsenter", "--net="+network.Namespace(), "pebble", "-config", config, "-dnsserver", "127.0.0.1:8053")
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH"), "PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0"}, &log, &log
	pebble, err := child.Start(cmd)
	must(t, err)
	t.Cleanup(func() {
		pebble.Kill()
		if t.Failed() {
			t.Logf("Pebble's log:\n%s", &log)
		}
	})
	for _, address := range []string{"127.0.0.1:14000", "127.0.0.1:15000"} {
		await(t, "Pebble to listen", func() bool {
			conn, err := network.DialContext(t.Context(), "tcp", address)
			return err == nil && conn.Close() == nil
		})
	}
}

func TestURLsGetCertificatesOnlyForWhatExists(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "pebble.pem")
	pebbleAPI := writeCertificate(t, file)
	s := newSite(t, roosttest.Options{Args: []string{"--domain", urlDomain, "--acme-ca", pebbleDirectory}, Env: []string{"SSL_CERT_FILE=" + file}})
	startPebble(t, s.net, file)
	trust := trusting([]byte(s.visitor(t, pebbleAPI).get(pebbleRoot, http.StatusOK).text()))
	web := s.create("web")
	web.runWebApp(8080)
	owner := func() visitor { return s.visitor(t, trust).withToken(s.Token) }
	wantNoCertificate := func(labels ...string) {
		t.Helper()
		for _, label := range labels {
			v := owner()
			resp, err := v.client.Do(v.request(http.MethodGet, "https://"+label+"."+urlDomain, nil))
			if err == nil {
				resp.Body.Close()
			}
			if err == nil || !strings.Contains(err.Error(), "remote error: tls") {
				t.Errorf("the handshake for %s: %v", label, err)
			}
		}
	}

	owner().get("https://"+urlDomain+"/v1/server", http.StatusOK)
	owner().see("https://8080-web." + urlDomain)
	wantNoCertificate("ghost", "9000-web", "08080-web", "a.web", "web--default")
	web.pause()
	wantNoCertificate("9000-web")
	s.visitor(t, trust).get("https://web."+urlDomain, http.StatusUnauthorized)
	web.share(client.ShareOptions{Duration: time.Hour, Port: 9000})
	s.visitor(t, trust).get("https://9000-web."+urlDomain, http.StatusUnauthorized)
	if state := web.info().State; state != client.Paused {
		t.Errorf("handshakes left the machine %s", state)
	}

	// The next server has the port's certificate, though the machine sleeps.
	s.Restart()
	owner().see("https://8080-web." + urlDomain)
	stored, err := filepath.Glob(filepath.Join(s.Data.Certificates(), "certificates", "*", "*", "*.crt"))
	if err != nil || len(stored) != 4 {
		t.Errorf("the certificates are %q, %v; want 4", stored, err)
	}

	// The server answers two ports of a sandbox, so nothing need listen on those.
	id := s.keyHolder("default", client.RoleMember, client.TokenLimits{}).newSandbox("").id
	owner().get("https://49983-"+id+"."+urlDomain+"/health", http.StatusNoContent)
	wantNoCertificate("3000-" + id)
	must(t, s.box(id).Destroy(s.ctx()))
	wantNoCertificate("49999-" + id)
}
