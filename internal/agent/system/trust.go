package system

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/roostvm/roost/internal/wire"
)

const (
	// systemBundle is what curl, git, apt and OpenSSL read.
	systemBundle = "etc/ssl/certs/ca-certificates.crt"
	// localAuthorities is where update-ca-certificates finds ours, one to a file,
	// when it makes the bundle anew.
	localAuthorities = "usr/local/share/ca-certificates/roost"
	// extraBundle holds ours alone. It is also the record of what was added.
	extraBundle = "etc/ssl/roost-authorities.pem"
	sudoRules   = "etc/sudoers.d/roost-environment"
)

// otherBundles are those of Alpine, Fedora and SUSE. Some are links to others.
var otherBundles = []string{"etc/ssl/cert.pem", "etc/pki/tls/certs/ca-bundle.crt", "etc/ssl/ca-bundle.pem"}

// anchorFiles take the place of localAuthorities where the key exists. Alpine's
// update-ca-certificates looks into no subdirectory.
var anchorFiles = map[string]string{
	"etc/apk":          "usr/local/share/ca-certificates/roost.crt",
	"etc/pki/ca-trust": "etc/pki/ca-trust/source/anchors/roost.crt",
	"etc/pki/trust":    "etc/pki/trust/anchors/roost.crt",
}

// bundles returns the system's bundles, or where one is to be made.
func bundles(root string) (paths []string) {
	for _, name := range append([]string{systemBundle}, otherBundles...) {
		if path := filepath.Join(root, name); exists(path) {
			paths = append(paths, path)
		}
	}
	if paths == nil {
		return []string{filepath.Join(root, systemBundle)}
	}
	return paths
}

// bundlesFor makes no bundle for the connectors' authority alone. That vouches for few
// hosts, and would take the place of the lists that programs bring with them.
func bundlesFor(root string, authorities []byte) []string {
	paths := bundles(root)
	if exists(paths[0]) {
		return paths
	}
	for block, rest := pem.Decode(authorities); block != nil; block, rest = pem.Decode(rest) {
		if !bytes.Contains(block.Bytes, []byte(wire.ConnectorAuthority)) {
			return paths
		}
	}
	return nil
}

// bundleVariables point at the system's bundle the programs that bring their own.
var bundleVariables = []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"}

const nodeVariable = "NODE_EXTRA_CA_CERTS"

// trustEnv is the environment that goes with trust.
func trustEnv(root string, authorities []byte) []string {
	if len(certificates(string(authorities))) == 0 {
		return nil
	}
	env := []string{nodeVariable + "=" + filepath.Join(root, extraBundle)}
	if found := bundlesFor(root, authorities); len(found) > 0 {
		for _, name := range bundleVariables {
			env = append(env, name+"="+found[0])
		}
	}
	return env
}

// Trust takes other authorities under the same identity, and returns the environment
// as Become does.
func (s *System) Trust(authorities []byte) (env []string) {
	if !bytes.Equal(authorities, s.authorities) {
		s.authorities, s.trustEnv = authorities, append(localeEnv("/"), trustEnv("/", authorities)...)
		s.record([]func() error{func() error { return trust("/", authorities) }})
	}
	return slices.Clone(s.trustEnv)
}

// trust makes the system under root trust these extra authorities, in place of
// those that it was given before.
func trust(root string, authorities []byte) error {
	recorded, _ := read(filepath.Join(root, extraBundle)) // none on a new disk
	before, now := certificates(recorded), certificates(string(authorities))
	if len(before) == 0 && len(now) == 0 {
		return nil
	}
	if slices.Equal(before, now) {
		return editBundles(root, authorities, before, now)
	}
	// A new machine waits for these, so they go side by side.
	var writes sync.WaitGroup
	var localErr, sudoErr error
	writes.Go(func() { localErr = writeLocal(root, now) })
	writes.Go(func() { sudoErr = keepThroughSudo(root) })
	err := editBundles(root, authorities, before, now)
	if writes.Wait(); err != nil || localErr != nil || sudoErr != nil {
		return errors.Join(err, localErr, sudoErr)
	}
	return put(filepath.Join(root, extraBundle), strings.Join(now, ""), 0o644)
}

func editBundles(root string, authorities []byte, before, now []string) (err error) {
	edited := map[string]bool{}
	for _, path := range bundlesFor(root, authorities) {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		}
		if !edited[path] {
			edited[path] = true
			err = errors.Join(err, edit(path, 0o644, func(bundle string) string {
				if slices.ContainsFunc(now, func(cert string) bool { return !slices.Contains(before, cert) && mayHold(bundle, cert) }) {
					noteNative(root, bundle, before, now)
				}
				return rebundle(bundle, before, now)
			}))
		}
	}
	return err
}

// mayHold looks for a certificate's first line, which is cheaper than parsing the bundle.
func mayHold(bundle, cert string) bool { return strings.Contains(bundle, strings.Split(cert, "\n")[1]) }

// certificates splits PEM into its certificates, each in the standard layout.
func certificates(text string) []string {
	var certs []string
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certs = append(certs, string(pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})))
		}
	}
	return certs
}

func rebundle(bundle string, before, now []string) string {
	for _, cert := range before {
		if !slices.Contains(now, cert) {
			bundle = strings.Replace(bundle, cert, "", 1)
		}
	}
	for _, cert := range now {
		if strings.Contains(bundle, cert) {
			continue
		}
		if bundle != "" && !strings.HasSuffix(bundle, "\n") {
			bundle += "\n"
		}
		bundle += cert
	}
	return bundle
}

func writeLocal(root string, certs []string) error {
	dir := filepath.Join(root, localAuthorities)
	errs := []error{os.RemoveAll(dir)}
	for i, cert := range certs {
		errs = append(errs, put(filepath.Join(dir, fmt.Sprintf("roost-%d.crt", i+1)), cert, 0o644))
	}
	for sign, file := range anchorFiles {
		if exists(filepath.Join(root, sign)) {
			errs = append(errs, put(filepath.Join(root, file), strings.Join(certs, ""), 0o644))
		}
	}
	return errors.Join(errs...)
}

func keepThroughSudo(root string) error {
	rule := fmt.Sprintf("Defaults env_keep += \"%s %s\"\n", nodeVariable, strings.Join(bundleVariables, " "))
	return put(filepath.Join(root, sudoRules), rule, 0o440)
}
