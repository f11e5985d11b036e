#!/bin/sh
# Starts the wheel's program. If the system cannot load it, says which packages it needs.
program=${0%/*}/../libexec/moonpit

if ! complaint=$("$program" --version 2>&1 </dev/null); then
  printf '%s\n' >&2 "$complaint
moonpit needs the system's libcurl, libarchive and OpenSSL.
  Debian, Ubuntu: apt-get install libcurl4 libarchive13 libssl3
  Fedora:         dnf install libcurl libarchive openssl-libs
If they are there, this wheel was built for another system: install moonpit from its source."
  exit 127
fi
exec "$program" "$@"
