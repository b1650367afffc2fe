#!/usr/bin/env bash
# Times the gap between one engine's end and the next one's start, in a repository of many files.
# Usage: reroute.sh RECOUP [FILES]
set -euo pipefail
recoup=$(realpath "$1") files=${2:-10000}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
mkdir "$folder/repository" && cd "$folder/repository"

for n in $(seq "$files"); do
    [[ -d $((n / 50)) ]] || mkdir $((n / 50))
    echo "$n" > "$((n / 50))/$n.txt"
done
# The first engine lasts long enough for the driver to close the ledger, as a real one does.
cat > engines.toml <<EOF
engine.first.run = "sleep 0.5; date +%s%N > $folder/ended; exit 1"
engine.second.run = "date +%s%N"
EOF
git init -q && git add . && git -c gc.auto=0 -c user.name=bench -c user.email=bench@example.com commit -qm Start
sync

for flag in "" --isolate; do
    for _ in $(seq 11); do
        started=$("$recoup" dispatch --engine first,second $flag go 2> /dev/null)
        echo $((started - $(< "$folder/ended")))
    done | sort -n | awk -v flag="${flag:-in place}" '
        { ms[NR] = $1 / 1e6 }
        END { printf "%s: median %.0f ms, from %.0f to %.0f\n", flag, ms[6], ms[1], ms[NR] }'
done
