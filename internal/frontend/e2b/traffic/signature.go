package traffic

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding"
	"encoding/base64"
	"fmt"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/sandbox"
)

// Clients match the words of errExpired.
var (
	errExpired      = fault.New(fault.Unauthorized, "signature is already expired")
	errBadSignature = fault.New(fault.Unauthorized, "the signature is missing or not valid for this request, or its sandbox or API key has ended; get a new URL from uploadUrl or downloadUrl")
)

// bySignature finds the sandbox whose envd token signed the URL, and that token's holder. id is
// empty if the request names no sandbox.
func (rt *Router) bySignature(r *http.Request, id string) (sandbox.Sandbox, auth.Principal, error) {
	sig, err := signatureOf(r, time.Now())
	if err != nil {
		return sandbox.Sandbox{}, auth.Principal{}, err
	}
	var by signer
	if id != "" {
		by, err = sig.among(signersOf(rt.Sandboxes.Candidates(r.Context(), id)))
	} else {
		by, err = rt.signers.find(r.Context(), sig)
	}
	if err != nil {
		return sandbox.Sandbox{}, auth.Principal{}, err
	}
	s, err := rt.Sandboxes.Locate(r.Context(), by.sandboxID)
	if err != nil {
		return sandbox.Sandbox{}, auth.Principal{}, errBadSignature
	}
	p, err := rt.Sandboxes.Admit(s, sandbox.EnvdToken, by.token)
	return s, p, err
}

// signature is a URL's digest, and what comes before and after the token in the signed text.
type signature struct {
	digest        []byte
	before, after string
}

func signatureOf(r *http.Request, now time.Time) (signature, error) {
	const maxSigned = 8192
	query, operation := r.URL.Query(), "write"
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		operation = "read"
	}
	user := query.Get("username")
	sig := signature{before: query.Get("path") + ":" + operation + ":" + user + ":"}
	encoded, versioned := strings.CutPrefix(query.Get("signature"), "v1_")
	// A URL that has been decoded once too often has a space for each plus.
	digest, err := base64.RawStdEncoding.DecodeString(strings.ReplaceAll(encoded, " ", "+"))
	// With a colon in the user, the text for reading "a:write:b" would also be one for writing "a".
	if !versioned || err != nil || len(digest) != sha256.Size || len(sig.before) > maxSigned || strings.Contains(user, ":") {
		return signature{}, errBadSignature
	}
	sig.digest = digest
	if query.Has("signature_expiration") {
		expiration, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64)
		if err != nil {
			return signature{}, errBadSignature
		}
		if expiration < now.Unix() {
			return signature{}, errExpired
		}
		sig.after = fmt.Sprintf(":%d", expiration)
	}
	return sig, nil
}

// signer is an envd token that has been given out.
type signer struct{ sandboxID, token string }

func signersOf(candidates iter.Seq[sandbox.Candidate]) (signers []signer) {
	for c := range candidates {
		signers = append(signers, signer{c.Sandbox.SandboxID(), c.Token})
	}
	return signers
}

// among returns the signer who made the signature. The path is hashed once for all of them.
func (sig signature) among(signers []signer) (signer, error) {
	h := sha256.New()
	h.Write([]byte(sig.before))
	start, err := h.(encoding.BinaryMarshaler).MarshalBinary()
	if err != nil {
		return signer{}, err
	}
	var rest, sum []byte
	for _, s := range signers {
		if err := h.(encoding.BinaryUnmarshaler).UnmarshalBinary(start); err != nil {
			return signer{}, err
		}
		rest = append(append(rest[:0], s.token...), sig.after...)
		h.Write(rest)
		if sum = h.Sum(sum[:0]); subtle.ConstantTimeCompare(sum, sig.digest) == 1 {
			return s, nil
		}
	}
	return signer{}, errBadSignature
}
