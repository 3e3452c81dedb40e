#!/bin/sh
# Turns the base image into code-interpreter. Runs as root inside it, after base.sh.
set -eu

# The account that E2B's SDKs expect.
groupadd --gid 1000 user
useradd --uid 1000 --gid 1000 --groups sudo,users --shell /bin/bash --create-home user
echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
chmod 0440 /etc/sudoers.d/user

cat >/etc/pip.conf <<'END'
[global]
break-system-packages = true
root-user-action = ignore
END

# The first import lists the fonts, which takes seconds.
HOME=/root python3 -c 'import matplotlib.font_manager'

# The build's own settings for dpkg: no syncing, and no manuals.
rm /etc/dpkg/dpkg.cfg.d/99mmdebstrap
