#!/bin/sh
# One resource for each line of a file, which the depfile names.
set -eu
echo "main.tf: lib/teams.txt" >"$1"
printf 'terraform {\n  required_version = ">= 1.5"\n}\n'
grep -E '^[a-z_]+$' lib/teams.txt | while read -r team; do
  printf 'resource "terraform_data" "%s" {}\n' "$team"
done
