#!/bin/sh
# Turns a minimal Debian into the base image. Runs as root inside it.
set -eu

echo 'en_US.UTF-8 UTF-8' >/etc/locale.gen
locale-gen
echo 'LANG=en_US.UTF-8' >/etc/default/locale

groupadd --gid 1001 sprite
useradd --uid 1001 --gid 1001 --groups sudo,users --shell /bin/bash --create-home sprite
cat >/etc/sudoers.d/sprite <<'END'
Defaults env_keep += "DEBIAN_FRONTEND"
sprite ALL=(ALL:ALL) NOPASSWD: ALL
END
chmod 0440 /etc/sudoers.d/sprite

# Every entry in a crontab wakes the machine, so the image comes with none.
sed -i '/^[0-9]/d' /etc/crontab
rm -f /etc/cron.d/*

# Mount points, which must exist even when a machine's disk is full.
mkdir -p /.roost/link /.sprite/bin /.sprite/checkpoints
touch /.roost/agent

# The build host's names must not end up in the image; the agent writes these.
: >/etc/hostname
: >/etc/resolv.conf
: >/etc/machine-id
