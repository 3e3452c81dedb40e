package image

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func treeOf(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func hostsOf(t *testing.T, dir string, env ...string) []string {
	t.Helper()
	hosts, err := HostsInTree(dir)
	if err != nil {
		t.Fatal(err)
	}
	return PackageHosts(env, hosts)
}

func TestPackageHosts(t *testing.T) {
	dir := treeOf(t, map[string]string{
		"etc/apt/sources.list":                  "# deb http://no.test/ x\r\ndeb [arch=amd64] http://APT.test./debian trixie main # https://no.test\r\n",
		"etc/apt/sources.list.d/debian.sources": "Types: deb\n# http://no.test/archive\nURIs: https://deb822.test:443/debian\n",
		"etc/apt/sources.list.d/old.list.save":  "deb http://no.test/ x\n",
		"etc/apk/repositories":                  "@edge https://apk.test/main\nhttp://203.0.113.7/main\nhttps://*.no.test/\n",
		"etc/yum.repos.d/a.repo":                "metalink=https://yum.test/m?repo=$releasever\ngpgkey=https://no.test/key\n",
		"home/dev/.npmrc":                       "@corp:registry=https://npm.test:4873/\n; registry=https://no.test/\nproxy=http://no.test\n",
		"etc/pip.conf":                          "[global]\nindex-url = https://user:hush@pip.test/hush\nextra-index-url =\n  https://pip2.test/simple\n",
		"usr/lib/go-1.24/go.env":                "GOPROXY=https://go.test,https://go2.test|direct\nGOSUMDB=sums.test\n",
		"root/.cargo/config.toml":               "[source.m]\nregistry = \"sparse+https://cargo.test/index/\"\n",
		"root/.gemrc":                           ":sources:\n- https://gem.test/\n",
		"etc/maven/settings.xml":                "<settings xmlns=\"http://no.test/1\"><!-- <url>http://no.test</url>\n--><url>https://maven.test/m2</url>",
	})
	got := hostsOf(t, dir, "npm_config_registry=https://env.test/", "PIP_INDEX_URL=https://pip.test/simple", "HOMEPAGE=https://no.test")
	const want = "apk.test apt.test cargo.test deb822.test env.test gem.test go.test go2.test maven.test npm.test:4873 pip.test pip2.test sums.test yum.test"
	if strings.Join(got, " ") != want {
		t.Errorf("got %q", got)
	}
}

func TestNpmsOwnDefaultCountsUnlessItIsOverridden(t *testing.T) {
	for _, source := range [][2]string{
		{"usr/share/nodejs/npm/lib/utils/config", "define('registry', {"},
		{"usr/local/lib/node_modules/npm/node_modules/@npmcli/config/lib/definitions", "  registry: new Definition('registry', {"},
	} {
		for npmrc, want := range map[string]string{
			"": "default.test", "@corp:registry=https://corp.test/": "corp.test default.test", "registry = https://mirror.test/": "mirror.test",
		} {
			definitions := "see https://no.test/\n" + source[1] + "\n    default: 'https://default.test/',\n"
			if got := hostsOf(t, treeOf(t, map[string]string{source[0] + "/definitions.js": definitions, "etc/npmrc": npmrc})); strings.Join(got, " ") != want {
				t.Errorf("%s with %q: got %q", source[0], npmrc, got)
			}
		}
	}
}

func TestPackageHostsStayInTheTreeAndAreBounded(t *testing.T) {
	outside := treeOf(t, map[string]string{"list": "deb http://outside.test/ x\n"})
	dir := treeOf(t, map[string]string{"etc/apt/sources.list.d/keep": ""})
	err := errors.Join(os.Symlink(outside+"/list", dir+"/etc/apt/sources.list"), unix.Mkfifo(dir+"/etc/pip.conf", 0o644),
		os.Symlink("../../../../../../../../.."+outside+"/list", dir+"/etc/apt/sources.list.d/up.list"))
	if err != nil {
		t.Fatal(err)
	}
	if got := hostsOf(t, dir); got == nil || len(got) > 0 {
		t.Errorf("got %#v", got)
	}
	var many strings.Builder
	for i := range 2 * maxPackageHosts {
		fmt.Fprintf(&many, "https://h%d.test/\n", i)
	}
	if got := hostsOf(t, treeOf(t, map[string]string{"etc/apk/repositories": many.String()}), "GOPROXY=https://more.test"); len(got) != maxPackageHosts {
		t.Errorf("got %d hosts", len(got))
	}
}
