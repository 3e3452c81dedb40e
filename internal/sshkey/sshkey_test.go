package sshkey

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/pem"
	"math/big"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"

	"github.com/roostvm/roost/internal/fault"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func privateKey(seed byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(append(make([]byte, ed25519.SeedSize-1), seed))
}

func keyOf(seed byte) Key { return Key{PublicKey: must(ssh.NewPublicKey(privateKey(seed).Public()))} }

func odd(bits uint) *big.Int {
	return new(big.Int).SetBit(new(big.Int).Lsh(big.NewInt(1), bits-1), 0, 1)
}

func rsaOf(bits uint) string {
	return Key{PublicKey: must(ssh.NewPublicKey(&rsa.PublicKey{N: odd(bits), E: 65537}))}.Text()
}

func TestReadTakesKeysAsPeopleHaveThem(t *testing.T) {
	one, two := keyOf(1).Text(), keyOf(2).Text()
	body := strings.Fields(one)[1]
	block := blockBegin + "\nSubject: x\nComment: \"dev at \\\nhome\"\n" + body[:40] + "\n" + body[40:] + "\n" + blockEnd + "\n"
	for name, c := range map[string]struct{ text, want string }{
		"plain":            {one + " dev@example.com\n", one + "=dev@example.com;"},
		"CRLF and a BOM":   {"\ufeff" + one + " a b\r\n\r\n" + two + "\r\n", one + "=a b;" + two + "=;"},
		"CR":               {one + " a\r" + two + " b\r", one + "=a;" + two + "=b;"},
		"UTF-16":           {must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(one + " é\r\n")), one + "=é;"},
		"pasted":           {"  " + strings.Replace(one, " ", "\u00a0", 1) + "\u200b\ta\x1b[1m", one + "=a[1m;"},
		"comments, repeat": {"# ours\n" + one + " a\n" + one + " b\n", one + "=a;"},
		"RFC 4716":         {block + two, one + "=dev at home;" + two + "=;"},
		"RSA":              {rsaOf(2048), rsaOf(2048) + "=;"},
	} {
		keys, err := Read(strings.NewReader(c.text))
		got := ""
		for _, k := range keys {
			got += k.Text() + "=" + k.Comment + ";"
		}
		if err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestReadRefusesWithTheCauseAndQuotesNothing(t *testing.T) {
	one := keyOf(1).Text()
	secret := string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(privateKey(1), ""))))
	certificate := &ssh.Certificate{Key: keyOf(1).PublicKey, CertType: ssh.UserCert, ValidPrincipals: []string{"dev"}}
	if err := certificate.SignCert(rand.Reader, must(ssh.NewSignerFromKey(privateKey(2)))); err != nil {
		t.Fatal(err)
	}
	dsa := ssh.Marshal(struct {
		Type       string
		P, Q, G, Y *big.Int
	}{"ssh-dss", odd(1024), odd(160), odd(1000), odd(1000)})
	for text, want := range map[string]string{
		secret:                          "private key",
		one + "\n" + secret:             "private key",
		strings.Split(secret, "\n")[1]:  "private key",
		"PuTTY-User-Key-File-3: x\n":    "private key",
		"-----BEGIN PUBLIC KEY-----\n":  "ssh-keygen -i",
		"":                              "no key",
		"# " + one:                      "no key",
		one[:len(one)-8]:                "line 1: it is not a whole public key",
		one + "\nhunter2\n":             "line 2: it is not a whole public key",
		one + " a" + keyOf(2).Text():    "two keys",
		`command="true",no-pty ` + one:  "options",
		"\nrestrict " + one:             "line 2: there are options",
		blockBegin + "\nAAAA\n":         "lacks its last line",
		rsaOf(2047):                     "2047 bits",
		strings.Repeat("#", maxBytes+1): "over 1 MiB",

		Key{PublicKey: certificate}.Text():                  "certificate",
		"ssh-dss " + base64.StdEncoding.EncodeToString(dsa): "DSA",
	} {
		keys, err := Read(strings.NewReader(text))
		if keys != nil || fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "b3Blbn") {
			t.Errorf("%.60q gave %d keys and %v, want %q", text, len(keys), err, want)
		}
	}
}
