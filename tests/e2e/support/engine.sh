#!/bin/sh
# Stands in front of a real engine, through a link in a test's bin/. Notes each call, and first runs what the test
# wants done at that subcommand.
scratch=${0%/bin/*}
printf '%s\t%s\n' "$PWD" "$*" >>"$scratch/calls"
if [ -f "$scratch/on-$1" ]; then
  # shellcheck source=/dev/null
  . "$scratch/on-$1"
fi
exec "$scratch/real/${0##*/}" "$@"
