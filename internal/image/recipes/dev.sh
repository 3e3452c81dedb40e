#!/bin/sh
# Turns the base image into dev. Runs as root inside it, after base.sh.
set -eu

agents='@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0'

usermod --append --groups docker sprite
ln -s ../../bin/fdfind /usr/local/bin/fd

# Every language installs its programs into ~/.local/bin, without sudo.
cat >/etc/pip.conf <<'END'
[global]
break-system-packages = true
END
cd /home/sprite
mkdir -p .local/bin .local/lib .local/share/gem .config/go .cargo .bundle
echo 'prefix=/home/sprite/.local' >.npmrc
printf '%s\n' 'GOBIN=/home/sprite/.local/bin' 'GOTOOLCHAIN=auto' >.config/go/env
printf '%s\n' '[install]' 'root = "/home/sprite/.local"' >.cargo/config.toml
printf '%s: --user-install --bindir /home/sprite/.local/bin --no-document\n' install update >.gemrc
echo 'BUNDLE_PATH: "/home/sprite/.local/share/gem"' >.bundle/config

# This runs on the host, so nothing from npm is executed. All that Claude Code's
# install script would do is the link.
echo "Installing $agents"
# shellcheck disable=SC2086
HOME=/tmp/npm npm install --global --prefix "$PWD/.local" --cache /tmp/npm --cafile /etc/ssl/certs/ca-certificates.crt \
	--ignore-scripts --engine-strict --no-audit --no-fund --no-update-notifier $agents
modules=.local/lib/node_modules
ln -f "$modules"/@anthropic-ai/claude-code/node_modules/@anthropic-ai/claude-code-linux-*64/claude \
	"$modules/@anthropic-ai/claude-code/bin/claude.exe"
# npm passes over an optional package that it cannot fetch.
test -d "$modules"/@openai/codex/node_modules/@openai/codex-linux-*64
rm -rf /tmp/npm "$modules"/@anthropic-ai/claude-code/node_modules/@anthropic-ai/*-musl
chown -R sprite:sprite .

cat >/.sprite/llm-dev.txt <<'END'
# Toolchains

This is Debian 13. /.sprite/llm.txt describes the machine itself.

    Python   python, pip, pipx, venv        pip install NAME
    Node     node, npm, npx                 npm install -g NAME
    Go       go, gofmt                      go install PATH@latest
    Rust     rustc, cargo, rustfmt, clippy  cargo install NAME
    Java     java, javac, mvn
    Ruby     ruby, gem, bundle              gem install NAME
    C, C++   gcc, g++, make, cmake          sudo apt-get install libNAME-dev

Only apt-get needs sudo. The others put their programs in ~/.local/bin, which is on
PATH. The versions are Debian's; Go fetches a newer toolchain when go.mod asks for one.

docker, docker compose and docker buildx work without sudo. The daemon starts by
itself on first use.

claude, codex and gemini are in ~/.local/bin; npm install -g updates them.

Also here: git, gh, rg, fd, jq, curl, wget, rsync, ssh, sqlite3, tmux, vim, nano,
htop, strace, lsof, dig, nc, socat, zip, zstd.
END

# The build's own settings for dpkg: no syncing, and no manuals.
rm /etc/dpkg/dpkg.cfg.d/99mmdebstrap
