//go:build slow

package install

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/roosttest"
)

const module = "github.com/roostvm/roost"

// repository commits the checkout as it is to a new one, with a tag. The tag follows
// the contents, because Go's build cache takes a version's files never to change.
func repository(t *testing.T) (dir, tag string) {
	dir = t.TempDir() + "/roost.git"
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", `
		git init --quiet --bare "$1"
		git ls-files -z --cached --others --exclude-standard | git --git-dir "$1" --work-tree . update-index --add --remove -z --stdin
		export GIT_DIR=$1
		tree=$(git write-tree)
		commit=$(git -c user.name=test -c user.email=test@localhost commit-tree -m release "$tree")
		git update-ref HEAD "$commit"
		git update-ref "refs/tags/v0.0.1-test.g${tree:0:12}" "$commit"
		git tag`, "bash", dir)
	cmd.Dir = roosttest.Parts(t).Checkout
	return dir, output(t, cmd)
}

func TestSlowGoInstall(t *testing.T) {
	origin, tag := repository(t)
	h := newHost(t)
	h.boot(0, "sh", "-c", reaper) // with the host's network, for the Go proxy
	h.env = []string{
		"PATH=" + goEnv(t, "GOROOT") + "/bin:/usr/local/bin:/usr/bin:/bin", "GOBIN=/usr/local/bin", "CGO_ENABLED=0",
		// Only roost comes by git, and git reaches nothing but files.
		"GOPRIVATE=" + module, "GOPROXY=" + strings.TrimSuffix(goEnv(t, "GOPROXY"), ",direct"), "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + h.give(origin) + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}
	h.sh("rm -rf /usr/local/{bin,lib}/{roost,roost-agent,runsc}; go install " + module + "/cmd/roost@" + tag)
	h.want("roost version", "client  "+tag)
	h.want("roost setup", "Building roost-agent: done", "Building runsc: done")
	h.tour()
	h.want("roost version", "server  "+tag)
	h.want("roost exec first -- cat /.sprite/version.txt", tag)
	h.uninstall("/usr/local/bin/roost")
}
