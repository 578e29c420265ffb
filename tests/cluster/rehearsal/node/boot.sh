#!/bin/bash
# The first process of a simulated machine: boot.sh NAME DISK HOME SHARED [DIRECTORY...]
# It hides the real machine's home and temporary directories, except each DIRECTORY, which is read-only.
set -eu
[ $$ = 1 ] || { echo "boot.sh runs only as the first process of new namespaces" >&2; exit 1; }
name=$1 disk=$2 home=$3 shared=$4
shift 4

bind() { mkdir -p "${@: -1}" && mount --bind "$@"; }

echo "$name" >/proc/sys/kernel/hostname
for file in "$shared"/etc/* "$disk"/etc/*; do
  if [ -e "/etc/${file##*/}" ]; then mount --bind "$file" "/etc/${file##*/}"; fi
done
mount -t tmpfs -o mode=755 none /run
mkdir /run/sshd
bind "$shared" /run/rehearsal
bind "$disk" /run/disk
bind "$home" /run/home
for directory; do bind "$directory" "/run/kept$directory"; done
bind /run/home /home
bind /run/disk/tmp /tmp
mount -t tmpfs -o mode=755 none /root
mount -t tmpfs none /dev/shm
for directory; do bind -o ro "/run/kept$directory" "$directory"; done
ip link set lo up

"$(command -v sshd)" -D -f /run/rehearsal/sshd_config -E /run/disk/sshd.log &
echo booted
wait
