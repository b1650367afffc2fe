#!/usr/bin/env bash
# Times fan-outs of two sizes, then measures an idle watcher over many parked runs. Needs GNU time.
# Usage: unattended.sh RECOUP [PARKED]
set -euo pipefail
recoup=$(realpath "$1") parked=${2:-10000}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

for items in 1000 10000; do
    printf '[[step]]\nname = "list"\nrun = "seq -f customer-%%g %d"\n' "$items" > fan.toml
    printf '[[step]]\nname = "each"\nforeach = "list"\nrun = "echo $RECOUP_ITEM"\n' >> fan.toml
    /usr/bin/time -o usage -f '%e %M' "$recoup" run fan.toml --ledger "fan-$items" > /dev/null 2>&1
    awk -v n="$items" '{ printf "fan-out of %d: %.1f s, peak memory %.0f MB\n", n, $1, $2 * 1024 / 1e6 }' usage
done

printf '[[step]]\nname = "ask"\napproval = "Go on?"\n' > ask.toml
for run in $(seq "$parked"); do "$recoup" run ask.toml --id "r$run" 2> /dev/null || [[ $? = 3 ]]; done
"$recoup" watch &
watcher=$!
ticks() { awk '{ print $14 + $15 }' "/proc/$watcher/stat"; }
sleep 5
before=$(ticks)
sleep 30
awk -v ticks=$(($(ticks) - before)) -v hz="$(getconf CLK_TCK)" -v runs="$parked" '/VmHWM/ {
    printf "idle watch over %d runs: %.2f%% of a core, peak memory %.0f MB\n", runs, ticks / hz / 30 * 100, $2 * 1024 / 1e6
}' "/proc/$watcher/status"
kill "$watcher"
