package connector

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// minMasked is the shortest secret that is looked for. A shorter one occurs by chance,
// and hiding it would damage downloads.
const minMasked = 8

// mask hides a credential that an upstream sends back. A nil *mask hides nothing.
type mask struct {
	// spellings are the forms in which it is looked for.
	spellings [][]byte
	longest   int
	// alphabet has the bytes of most tokens, and any others of this one.
	alphabet [256]bool
}

func newMask(secrets ...string) *mask {
	m := &mask{}
	for _, secret := range secrets {
		if len(secret) < minMasked {
			continue
		}
		quoted, _ := json.Marshal(secret) // a string always can be
		inJSON, inQuery := string(quoted[1:len(quoted)-1]), url.QueryEscape(secret)
		for _, s := range []string{
			secret, inJSON, strings.ReplaceAll(inJSON, "/", `\/`), url.PathEscape(secret),
			inQuery, escape.ReplaceAllStringFunc(inQuery, strings.ToLower), url.QueryEscape(inQuery),
		} {
			if !slices.ContainsFunc(m.spellings, func(known []byte) bool { return string(known) == s }) {
				m.spellings, m.longest = append(m.spellings, []byte(s)), max(m.longest, len(s))
			}
		}
	}
	for _, c := range append(bytes.Join(m.spellings, nil), `ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~+/=%\`...) {
		m.alphabet[c] = true
	}
	return m
}

// hide overwrites each occurrence with as many stars, and reports whether there was one.
func (m *mask) hide(text []byte) (found bool) {
	if m == nil {
		return false
	}
	for _, s := range m.spellings {
		for rest := text; ; found = true {
			i := bytes.Index(rest, s)
			if i < 0 {
				break
			}
			copy(rest[i:], bytes.Repeat([]byte("*"), len(s)))
			rest = rest[i+len(s):]
		}
	}
	return found
}

// unsure is how many bytes at the end of text could begin a token. It does not compare
// them with the credential, or a guest could guess that byte by byte from what is held back.
func (m *mask) unsure(text []byte) (n int) {
	for m != nil && n < len(text) && n < m.longest-1 && m.alphabet[text[len(text)-1-n]] {
		n++
	}
	return n
}

func (m *mask) header(h http.Header) {
	if m == nil {
		return
	}
	for name, values := range h {
		lower := bytes.ToLower([]byte(name))
		if slices.ContainsFunc(m.spellings, func(s []byte) bool { return len(s) <= len(lower) && bytes.Contains(lower, bytes.ToLower(s)) }) {
			delete(h, name)
		}
		for i, value := range values {
			if text := []byte(value); m.hide(text) {
				values[i] = string(text)
			}
		}
	}
}
