# scripts/package.sh runs nfpm in a directory that holds the tree and deb/.
name: roost
arch: ${GOARCH}
version: ${VERSION}
section: admin
priority: optional
maintainer: The roost authors <https://github.com/roostvm/roost>
homepage: https://github.com/roostvm/roost
license: Apache-2.0
description: |
  Self-hosted, persistent computers for AI agents
  A machine is a Linux box with root, a disk that lasts and a URL. It sleeps
  when idle, wakes on use, rewinds to a checkpoint, and forks while it runs.
  Machines are microVMs where KVM works, and gVisor sandboxes elsewhere.

# These include what "roost setup" would install: see internal/setup/packages.go.
depends:
  - ca-certificates
  - debian-archive-keyring
  - e2fsprogs
  - erofs-utils
  - init-system-helpers
  - mmdebstrap
  - xfsprogs
recommends:
  - kmod
  - ${RECOMMENDS}

contents:
  - src: tree
    dst: /usr
    type: tree
  - dst: /etc/roost
    type: dir

scripts:
  postinstall: deb/postinst
  preremove: deb/prerm
  postremove: deb/postrm
