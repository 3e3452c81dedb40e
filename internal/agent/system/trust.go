package system

import (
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

// authorities are those that a guest trusts beside its image's, as PEM.
type authorities struct {
	host, connectors string
	// admitted says that the machine has a connector.
	admitted bool
}

func authoritiesOf(p wire.Prepare) authorities {
	return authorities{host: string(p.Authorities), connectors: string(p.Connectors.Authority), admitted: p.Connectors.Admitted}
}

// needed reports whether a connection can depend on them yet. Until then they are only
// added to lists, since a variable hides a list that the image or its user has chosen.
func (a authorities) needed() bool { return a.host != "" || a.admitted }

// bundles returns the system's, or where one is to be made. The connectors' authority alone
// makes none: it vouches for few hosts, and would hide the lists that programs bring.
func (a authorities) bundles(root string) (paths []string) {
	for _, name := range append([]string{systemBundle}, otherBundles...) {
		if path := filepath.Join(root, name); exists(path) {
			paths = append(paths, path)
		}
	}
	if paths == nil && a.host != "" {
		return []string{filepath.Join(root, systemBundle)}
	}
	return paths
}

// bundleVariables point at the system's bundle the programs that bring their own.
var bundleVariables = []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"}

const nodeVariable = "NODE_EXTRA_CA_CERTS"

// trustEnv is the environment that goes with trust.
func trustEnv(root string, a authorities) []string {
	if a.host+a.connectors == "" {
		return nil
	}
	env := []string{nodeVariable + "=" + filepath.Join(root, extraBundle)}
	if !a.needed() {
		return env
	}
	if found := a.bundles(root); len(found) > 0 {
		for _, name := range bundleVariables {
			env = append(env, name+"="+found[0])
		}
	}
	return env
}

// Trust takes the authorities in p under the same identity, and returns the environment
// as Become does.
func (s *System) Trust(p wire.Prepare) (env []string) {
	if writes := s.takeAuthorities(p); writes != nil {
		s.record(writes)
	}
	return slices.Clone(s.trustEnv)
}

// takeAuthorities returns the writes that are left to make, if any.
func (s *System) takeAuthorities(p wire.Prepare) []func() error {
	a := authoritiesOf(p)
	if s.trusted && a == s.authorities {
		return nil
	}
	s.trusted, s.authorities, s.trustEnv = true, a, append(localeEnv("/"), trustEnv("/", a)...)
	return []func() error{func() error { return trust("/", a) }}
}

// trust makes the system under root trust these extra authorities, in place of
// those that it was given before.
func trust(root string, a authorities) error {
	recorded, _ := read(filepath.Join(root, extraBundle)) // none on a new disk
	before, now := certificates(recorded), certificates(a.host+a.connectors)
	if len(before) == 0 && len(now) == 0 {
		return nil
	}
	// A new machine waits for these, so they go side by side.
	var writes sync.WaitGroup
	var localErr, sudoErr error
	changed := !slices.Equal(before, now)
	if changed {
		writes.Go(func() { localErr = writeLocal(root, now) })
	}
	if a.admitted || changed && a.needed() {
		writes.Go(func() { sudoErr = keepThroughSudo(root) })
	}
	err := editBundles(root, a.bundles(root), before, now)
	writes.Wait()
	if err = errors.Join(err, localErr, sudoErr); err != nil || !changed {
		return err
	}
	return put(filepath.Join(root, extraBundle), strings.Join(now, ""), 0o644)
}

func editBundles(root string, paths, before, now []string) (err error) {
	edited := map[string]bool{}
	for _, path := range paths {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		}
		if !edited[path] {
			edited[path] = true
			err = errors.Join(err, edit(path, 0o644, func(bundle string) string {
				noteNative(root, bundle, before, now)
				return rebundle(bundle, before, now)
			}))
		}
	}
	return err
}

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
	errs := []error{os.RemoveAll(dir), os.MkdirAll(dir, 0o755)}
	for i, cert := range certs { // put costs more, and a write that is cut short is repeated
		errs = append(errs, os.WriteFile(filepath.Join(dir, fmt.Sprintf("roost-%d.crt", i+1)), []byte(cert), 0o644))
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
