#!/usr/bin/env bash
# Runs a chain of steps, then times commands that read it. Needs GNU time.
# Usage: long-run.sh RECOUP [STEPS]
set -euo pipefail
recoup=$(realpath "$1") steps=${2:-1000}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
export RECOUP_LEDGER=ledger

for step in $(seq "$steps"); do
    printf '[[step]]\nname = "s%d"\nrun = "echo %d"\n' "$step" "$step"
done > long.toml
/usr/bin/time -o usage -f '%e %M' "$recoup" run long.toml --id long > /dev/null 2>&1
awk -v steps="$steps" '{ printf "run of %d steps: %.1f s, peak memory %.1f MB\n", steps, $1, $2 * 1024 / 1e6 }' usage

for words in "status long" "status long --json" "replay long"; do
    for _ in $(seq 21); do
        began=${EPOCHREALTIME/[.,]/}
        # shellcheck disable=SC2086
        "$recoup" $words > /dev/null
        echo $((${EPOCHREALTIME/[.,]/} - began))
    done | sort -n | awk -v words="$words" '
        { ms[NR] = $1 / 1000 }
        END { printf "%s: median %.0f ms, from %.0f to %.0f\n", words, ms[11], ms[1], ms[NR] }'
done
