# tools.sh PACKAGE...: makes the current folder a root filesystem with these installed
# Debian packages and those that they need.
set -euo pipefail
umask 022
mkdir -p usr/{bin,lib,lib64,sbin,local/bin} dev etc/ssl home proc root run sys var/{cache/apt/archives/partial,lib/apt/lists/partial,lib/dpkg/{info,updates},log/apt}
mkdir -m 1777 tmp var/tmp
for name in bin lib lib64 sbin; do ln -s usr/$name $name; done
apt-cache depends --recurse --installed --important "$@" | grep '^[a-z0-9]' |
  { xargs dpkg -L 2>/dev/null || true; } | # it also names alternatives that are not installed
  sed -nE 's,^/(usr/)?((bin|lib|lib64|sbin|share)/.*),usr/\2,p' |
  grep -vE '^usr/(share/(doc|info|locale|man|unicode)/|lib/[^/]*/gconv/|lib/(gcc|node_modules)/|bin/.*-linux-gnu-|.*\.a$)' |
  grep -vE '^usr/lib/python3/dist-packages/(scipy|sympy|pythran|.*/tests)(/|$)' | sort -u |
  while read -r path; do
    [ ! -e "/$path" ] || echo "$path"
    [ ! -d "/$path/__pycache__" ] || printf '%s\n' "/$path"/__pycache__/*
  done | sed 's,^/,,' | tar -C / --no-recursion --ignore-failed-read -cf - -T - | tar -xpf -
[ ! -d /usr/lib/node_modules/npm ] || cp -a --parents /usr/lib/node_modules/npm . # npm may have updated itself
# Links that the packages' scripts made, and the little of /etc that programs rely on.
(cd / && find usr/bin usr/lib/*-linux-gnu -maxdepth 1 -lname '/etc/alternatives/*' | tar -cf - -T -) | tar -xf -
for name in alternatives debian_version fonts ld.so.cache matplotlibrc os-release ssl/openssl.cnf; do
  [ ! -e /etc/$name ] || cp -a /etc/$name etc/$name
done
find usr/bin -lname '/etc/alternatives/*' | while read -r link; do
  [ -e ".$(readlink -f "/$link")" ] || rm "$link"
done
mkdir -p etc/ssl/certs etc/apt/{apt.conf.d,preferences.d,sources.list.d} etc/dpkg
cat usr/share/ca-certificates/mozilla/*.crt >etc/ssl/certs/ca-certificates.crt
printf '%s\n' root:x:0:0::/root:/bin/sh _apt:x:42:65534::/nonexistent:/bin/false nobody:x:65534:65534::/nonexistent:/bin/false >etc/passwd
printf '%s\n' root:x:0: nogroup:x:65534: >etc/group
touch var/lib/dpkg/status
chmod 755 .
