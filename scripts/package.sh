#!/usr/bin/env bash
# Usage: package.sh server|client OS/ARCH...
# Builds what "make package" and "make clients" put in DIST. For a server, NFPM is that
# program, and RUNSC is that program, or empty to have it built.
set -euo pipefail
umask 022

VERSION=${VERSION:-$(scripts/version.sh)}
if [[ ! $VERSION =~ ^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?(\+[0-9A-Za-z.]+)?$ ]]; then
  echo "\"$VERSION\" is not a version; write it like v1.2.3 or v1.2.3-rc.1" >&2
  exit 1
fi
export VERSION=v${VERSION#v} CGO_ENABLED=0
dist=$(realpath -m "${DIST:-dist}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$dist"

build() { # DIRECTORY PACKAGE
  GOOS=$os GOARCH=$arch scripts/step.sh "Building ${2##*/} for $os/$arch" \
    go build -ldflags="-s -X github.com/roostvm/roost/internal/version.stamp=$VERSION" -o "$1/" "$2"
}

add_runsc() { # DIRECTORY
  if [[ $RUNSC ]]; then
    install "$RUNSC" "$1/runsc"
  else
    scripts/step.sh "Building runsc for $os/$arch" go run ./tools/runsc -arch "$arch" -o "$1/runsc"
  fi
}

add_licences() { # DIRECTORY PROGRAM...
  install -D -m 644 LICENSE "$1/copyright"
  scripts/licences.sh "${@:2}" >"$1/third-party-licences.txt"
}

add_completion() { # SHELL FILE
  mkdir -p "$(dirname "$2")"
  "$native" completion "$1" >"$2"
}

add_unit() { # TREE PREFIX
  mkdir -p "$1/lib/systemd/system"
  sed "s|@PREFIX@|$2|g" packaging/roost.service >"$1/lib/systemd/system/roost.service"
}

tarball() {
  tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner -czf "$dist/$name.tar.gz" "$name"
  echo "$dist/$name.tar.gz"
}

server() {
  if [[ $arch != amd64 && $arch != arm64 ]]; then
    echo "The server builds for amd64 and arm64, and not for \"$arch\"." >&2
    exit 1
  fi
  build "$tree/bin" ./cmd/roost
  build "$tree/lib/roost" ./cmd/roost-agent
  add_runsc "$tree/lib/roost"
  add_licences "$tree/share/doc/roost" "$tree/bin/roost" "$tree"/lib/roost/*
  install -m 644 README.md "$tree/share/doc/roost"
  install -D -m 644 -t "$tree/share/doc/roost/docs" docs/*.*
  native=$tree/bin/roost
  if [[ $arch != "$(go env GOHOSTARCH)" ]]; then
    native=$work/roost
    go build -o "$native" ./cmd/roost
  fi
  add_completion bash "$tree/share/bash-completion/completions/roost"
  add_completion fish "$tree/share/fish/vendor_completions.d/roost.fish"
  add_completion zsh "$tree/share/zsh/site-functions/_roost"
  add_unit "$tree" /usr/local
  tarball

  add_unit "$tree" /usr
  mv "$tree/share/zsh/site-functions" "$tree/share/zsh/vendor-completions"
  mv "$tree" "$work/tree"
  cp -r packaging/nfpm.yaml packaging/deb "$work"
  local packer deb=$dist/roost_${VERSION#v}_$arch.deb recommends=''
  packer=$(realpath "$NFPM")
  [[ $arch != amd64 ]] || recommends=qemu-system-x86 # the vm boundary is for x86-64 only
  (cd "$work" && GOARCH=$arch RECOMMENDS=$recommends "$packer" package --packager deb --target "$deb" >/dev/null)
  echo "$deb"
}

client() {
  build "$tree" ./cmd/roost
  add_licences "$tree" "$tree"/roost*
  mv "$tree/copyright" "$tree/LICENSE"
  if [[ $os != windows ]]; then
    tarball
    return
  fi
  (cd "$work" && zip -qr - "$name") >"$dist/$name.zip"
  echo "$dist/$name.zip"
}

for platform in "${@:2}"; do
  os=${platform%/*} arch=${platform#*/}
  name=roost_${VERSION#v}_${os}_$arch
  tree=$work/$name
  case $1 in
  server) server ;;
  client) client ;;
  *) exit 2 ;;
  esac
done
