#!/usr/bin/env bash
# Usage: enter.sh DIR CGROUP INIT...
# Runs INIT as process 1 of a container whose root is an overlay of the host's. What it
# writes goes to DIR, and /srv is DIR/srv. It starts in new mount and pid namespaces.
set -euo pipefail
[[ $$ == 1 ]] # or these mounts and deletions would be the host's
dir=$1 cgroup=$2 root=$1/root

# Cgroups of its own are all that it will see. Under v1 there is a tree for each line.
trees=$(findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,FS-OPTIONS | grep '^/sys/fs/cgroup')
if [[ $cgroup != - ]]; then
  while read -r tree _; do
    mkdir -p "$tree/$cgroup"
    for file in cpuset.{cpus,mems}; do
      [[ ! -e $tree/tasks || ! -e $tree/$file ]] || cat "$tree/$file" >"$tree/$cgroup/$file"
    done
    [[ ! -e $tree/tasks ]] || echo 1 >"$tree/$cgroup/cgroup.clone_children"
    echo 0 >"$tree/$cgroup/cgroup.procs"
  done <<<"$trees"
  exec unshare --cgroup "$0" "$dir" - "${@:3}"
fi

overlay() { # DIRECTORY NAME
  mkdir -p "$dir/$2.upper" "$dir/$2.work" "$root$1"
  mount -t overlay overlay -o "lowerdir=$1,upperdir=$dir/$2.upper,workdir=$dir/$2.work" "$root$1"
}
share() { # FROM TO
  mkdir -p "$1" "$root$2"
  mount --bind "$1" "$root$2"
}
fresh() { # TYPE AT [OPTIONS]
  mkdir -p "$root$2"
  mount -t "$1" -o "${3:-rw}" "$1" "$root$2"
}

overlay / root
share "$dir/srv" /srv
# Go's build cache serves only if the modules are at the same path.
overlay "$GOMODCACHE" modules
share "$GOCACHE" "$GOCACHE"
for file in /etc/resolv.conf /etc/hosts; do # which may be mounts, or links into /run
  cp --remove-destination "$file" "$root$file"
done

fresh tmpfs /run mode=755
fresh tmpfs /tmp
fresh proc /proc
fresh proc /run/whole-proc # without one that nothing covers, runsc may not mount its own
share "$root/proc/sys" /proc/sys
share "$root/run/whole-proc/sys/net" /proc/sys/net
mount -o remount,bind,ro "$root/proc/sys"
share /sys /sys
mount -o remount,bind,ro "$root/sys"
[[ $trees == "/sys/fs/cgroup cgroup2 "* ]] || fresh tmpfs /sys/fs/cgroup mode=755
while read -r tree type options; do
  fresh "$type" "$tree" "$options"
done <<<"$trees"

fresh tmpfs /dev mode=755
cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr,net,loop-control} "$root/dev"
fresh devpts /dev/pts newinstance,ptmxmode=666
fresh tmpfs /dev/shm
ln -s pts/ptmx "$root/dev/ptmx"
minors=$(($(cat /sys/module/loop/parameters/max_part) + 1))
for number in {0..255}; do
  mknod "$root/dev/loop$number" b 7 $((number * minors))
done

cd "$root"
mkdir -p run/host
pivot_root . run/host
umount --lazy /run/host
mount --make-rshared /

if [[ ! -e /etc/copied ]]; then
  # Nothing of the host's starts here, and no policy keeps a package from starting its own.
  rm -rf /etc/{roost,fstab,crypttab,rc?.d,systemd/system/*} /usr/sbin/policy-rc.d \
    /lib/systemd/system/*.wants /lib/systemd/system-{generators,shutdown} /var/lib/systemd/deb-systemd-helper-*
  mkdir -p /etc/systemd/system/sysinit.target.wants /var/log/journal
  ln -s /lib/systemd/system/systemd-{journald,journal-flush}.service /etc/systemd/system/sysinit.target.wants
  touch /etc/copied
fi
touch /run/entered
exec env -i container=roost-test "${@:3}"
