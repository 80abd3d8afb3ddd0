# Copies the programs of installed packages, and of those they need, into ./usr.
set -euo pipefail
dpkg -s "$@" >/dev/null
mkdir -p usr/{bin,lib,lib64,sbin,local/bin}
apt-cache depends --recurse --installed --important "$@" | grep '^[a-z0-9]' |
  { xargs dpkg -L 2>/dev/null || true; } | # it also names alternatives that are not installed
  sed -nE 's,^/(usr/)?((bin|lib|lib64|sbin|share)/.*),usr/\2,p' |
  grep -vE '^usr/(share/(doc|info|locale|man)|lib/[^/]*/(gconv|perl))/' | sort -u |
  while read -r path; do
    [ ! -e "/$path" ] || echo "$path"
    [ ! -d "/$path/__pycache__" ] || (cd / && find "$path/__pycache__")
  done | tar -C / --no-recursion -cf - -T - | tar -xpf -
