#!/usr/bin/env bash
# Times the gap between one engine's end and the next one's start, in a repository of many files.
# Usage: reroute.sh RECOUP [FILES] [IGNORED]
set -euo pipefail
recoup=$(realpath "$1") files=${2:-10000} ignored=${3:-50000}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
mkdir "$folder/repository" && cd "$folder/repository"

fill() {
    for n in $(seq "$2"); do
        [[ -d $1/$((n / 50)) ]] || mkdir -p "$1/$((n / 50))"
        echo "$n" > "$1/$((n / 50))/$n.txt"
    done
}
fill . "$files"
fill node_modules "$ignored"
echo node_modules > .gitignore
# The first engine lasts long enough for the driver to fall idle, as a real one does.
# In isolation it also leaves an edit to be set aside.
cat > engines.toml <<EOF
engine.first.run = "\$EDIT; sleep 0.5; date +%s%N > $folder/ended; exit 1"
engine.second.run = "date +%s%N"
EOF
git init -q && git add . && git -c gc.auto=0 -c user.name=bench -c user.email=bench@example.com commit -qm Start
sync

measure() {
    for _ in $(seq 11); do
        started=$("${@:2}" go 2> /dev/null)
        echo $((started - $(< "$folder/ended")))
    done | sort -n | awk -v name="$1" '
        { ms[NR] = $1 / 1e6 }
        END { printf "%s: median %.0f ms, from %.0f to %.0f\n", name, ms[6], ms[1], ms[NR] }'
}
dispatch=("$recoup" dispatch --engine first,second)
refuse_mounts=(unshare --map-root-user sh -c 'echo 0 > /proc/sys/user/max_mnt_namespaces && exec "$@"' -)

EDIT=true measure "in place" "${dispatch[@]}"
export EDIT="cp engines.toml 0/1.txt"
measure "isolated, in an overlay" "${dispatch[@]}" --isolate
measure "isolated, in a copy" "${refuse_mounts[@]}" "${dispatch[@]}" --isolate
