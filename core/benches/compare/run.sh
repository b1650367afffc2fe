#!/usr/bin/env bash
# Builds recoup, installs the peers in a scratch environment, and measures them all in one run.
# Options go to main.py: --rounds N, and --write to put the results in the docs.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
cd "$here/../../.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")

python3 -m venv "$target/peers"
source "$target/peers/bin/activate"
pip install --quiet --requirement "$here/requirements.txt"
export PEERS=$target/peers
cp "$here/package.json" "$PEERS"
npm install --silent --ignore-scripts --prefix "$PEERS"
pip install --quiet --force-reinstall --no-deps ./core/python
steps=$(cargo build --release --package recoup --bin recoup --bench steps --message-format json |
    sed -n 's|.*"executable":"\([^"]*/steps-[^"]*\)".*|\1|p')
python -B "$here/main.py" --command "$target/release/recoup" --steps "$steps" --scratch "$target" "$@"
