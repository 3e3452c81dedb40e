package image

import (
	"io"
	"net/netip"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// An image's author chooses its files, so all that is read of them is bounded.
const (
	maxPackageHosts = 32
	maxMatches      = 64 // of one pattern
	maxEntries      = 4096
	maxConfigBytes  = 128 << 10
	maxHostBytes    = 253
)

// packageConfig is where one package manager's addresses are.
type packageConfig struct {
	// files are patterns, in which ~ is any home directory.
	files string
	// setting matches what holds an address, in text without comments.
	setting *regexp.Regexp
}

func lineWith(keys string) *regexp.Regexp { return regexp.MustCompile(`(?im)^\s*(?:` + keys + `).*`) }

const npmrcFiles = "etc/npmrc usr/etc/npmrc usr/local/etc/npmrc ~/.npmrc"

// npmDefault is in npm's own source, and counts unless npmOverride is set.
var (
	npmDefault  = packageConfig{npmDefinitions(), regexp.MustCompile(`'registry', \{\s*default: '[^']*`)}
	npmOverride = packageConfig{npmrcFiles, lineWith(`registry\s*=`)}
)

func npmDefinitions() (files string) {
	for _, modules := range []string{"usr/share/nodejs", "usr/lib/node_modules", "usr/local/lib/node_modules", "~/.nvm/versions/node/*/lib/node_modules"} {
		for _, file := range []string{"npm/lib/utils/config", "npm/node_modules/@npmcli/config/lib/definitions", "@npmcli/config/lib/definitions"} {
			files += " " + path.Join(modules, file, "definitions.js")
		}
	}
	return files
}

var packageConfigs = []packageConfig{
	{"etc/apt/sources.list etc/apt/sources.list.d/*.list etc/apt/sources.list.d/*.sources", lineWith(`deb|uris:`)},
	{"etc/apt/mirrors/* etc/apk/repositories etc/apk/repositories.d/*", lineWith(`\S`)},
	{"etc/yum.repos.d/*.repo etc/zypp/repos.d/*.repo", lineWith(`baseurl|metalink|mirrorlist`)},
	{"etc/pacman.d/mirrorlist etc/pacman.conf", lineWith(`server`)},
	{npmrcFiles + " ~/.yarnrc ~/.yarnrc.yml", lineWith(`\S*registry`)},
	// A list of pip's goes on in lines of its own.
	{"etc/pip.conf etc/xdg/pip/pip.conf ~/.pip/pip.conf ~/.config/pip/pip.conf etc/uv/uv.toml ~/.config/uv/uv.toml", lineWith(`\S*url|find-links|https?:`)},
	{"etc/conda/.condarc opt/conda/.condarc ~/.condarc", lineWith(`-|channel`)},
	{"usr/local/go/go.env usr/lib/go*/go.env ~/.config/go/env", lineWith(`goproxy|gosumdb`)},
	{"usr/local/cargo/config* ~/.cargo/config*", lineWith(`registry|index`)},
	{"etc/gemrc usr/local/etc/gemrc ~/.gemrc ~/.bundle/config", lineWith(`-|:?sources|bundle_mirror`)},
	{"etc/maven/settings.xml usr/share/maven/conf/settings.xml ~/.m2/settings.xml", regexp.MustCompile(`<url>[^<]*`)},
}

var (
	packageVariables = regexp.MustCompile(`(?i)^(?:(?:PIP|UV)_(?:INDEX|INDEX_URL|EXTRA_INDEX_URL|DEFAULT_INDEX|FIND_LINKS)|` +
		`(?:NPM_CONFIG|YARN|YARN_NPM|COREPACK_NPM)_REGISTRY(?:_SERVER)?|GOPROXY|GOSUMDB|CARGO_REGISTRIES_\w+_INDEX|` +
		`RUSTUP_(?:DIST_SERVER|UPDATE_ROOT)|BUNDLE_MIRROR__\w+)=`)
	comments = regexp.MustCompile(`(?s)<!--.*?-->|(?m:(?:^|[ \t])[#;][^\n]*)`)
	// authorities ends before the path, where a token may be.
	authorities = regexp.MustCompile(`(?i)https?://[^\s/"'<>,|\]]+`)
	// checksumDatabase is the one setting whose host has no scheme.
	checksumDatabase = regexp.MustCompile(`GOSUMDB=([\w-]+\.[\w.-]+)[^ ]*`)
	hostName         = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)
)

// PackageHosts returns the hosts that an image's variables give its package
// managers, and those in its files, in order. It never returns nil.
func PackageHosts(env, inFiles []string) []string {
	hosts := append([]string{}, inFiles...)
	for _, variable := range env {
		if packageVariables.MatchString(variable) {
			hosts = addHosts(hosts, variable)
		}
	}
	slices.Sort(hosts)
	return hosts
}

// HostsInTree returns the hosts that the files under dir give package managers. The
// tree is untrusted: no link leads out of it, and only plain files are read.
func HostsInTree(dir string) (hosts []string, _ error) {
	root, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	t := tree{root}
	homes := append([]string{"root"}, t.glob("", "home/*")...)
	configs := packageConfigs
	if len(t.settings(npmOverride, homes)) == 0 {
		configs = append([]packageConfig{npmDefault}, configs...)
	}
	for _, config := range configs {
		for _, setting := range t.settings(config, homes) {
			hosts = addHosts(hosts, setting)
		}
	}
	return hosts, nil
}

// addHosts takes the names of the URLs in text, without their credentials. An
// address or a wildcard is no name.
func addHosts(hosts []string, text string) []string {
	text = checksumDatabase.ReplaceAllString(text, "https://$1")
	for _, match := range authorities.FindAllString(text, maxPackageHosts) {
		u, err := url.Parse(strings.ToLower(match))
		if err != nil {
			continue
		}
		host := strings.TrimSuffix(u.Hostname(), ".")
		if _, notAddress := netip.ParseAddr(host); notAddress == nil || len(host) > maxHostBytes || !hostName.MatchString(host) {
			continue
		}
		if port, _ := strconv.ParseUint(u.Port(), 10, 16); port != 0 && port != 80 && port != 443 {
			host += ":" + strconv.FormatUint(port, 10)
		}
		if len(hosts) < maxPackageHosts && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

type tree struct{ root *os.File }

// open returns nil for anything that is missing or of another kind.
func (t tree) open(name string, kind uint32) *os.File {
	fd, err := unix.Openat2(int(t.root.Fd()), name, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	})
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != kind {
		return nil
	}
	file, _ := os.Open("/proc/self/fd/" + strconv.Itoa(fd)) // nil after a failure
	return file
}

func (t tree) read(name string) string {
	file := t.open(name, unix.S_IFREG)
	if file == nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxConfigBytes)) // what was read will do
	return string(text)
}

func (t tree) settings(config packageConfig, homes []string) (found []string) {
	for pattern := range strings.FieldsSeq(config.files) {
		for _, file := range t.find(pattern, homes) {
			found = append(found, config.setting.FindAllString(comments.ReplaceAllString(t.read(file), ""), maxEntries-len(found))...)
		}
	}
	return found
}

func (t tree) find(pattern string, homes []string) (found []string) {
	rest, inHome := strings.CutPrefix(pattern, "~/")
	if !inHome {
		return t.glob("", pattern)
	}
	for _, home := range homes {
		found = append(found, t.glob(home, rest)...)
	}
	return found[:min(len(found), maxMatches)]
}

// glob returns the names below dir that may match a pattern with at most one *.
func (t tree) glob(dir, pattern string) (found []string) {
	star := strings.Index(pattern, "*")
	if star < 0 {
		return []string{path.Join(dir, pattern)}
	}
	parent, _ := path.Split(pattern[:star])
	step, rest, _ := strings.Cut(pattern[len(parent):], "/")
	list := t.open(path.Join(dir, parent), unix.S_IFDIR)
	if list == nil {
		return nil
	}
	defer list.Close()
	names, _ := list.Readdirnames(maxEntries) // what was read will do
	slices.Sort(names)
	for _, name := range names {
		if ok, _ := path.Match(step, name); ok && len(found) < maxMatches {
			found = append(found, path.Join(dir, parent, name, rest))
		}
	}
	return found
}
