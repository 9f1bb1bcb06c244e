#!/usr/bin/env bash
# Installs real clients, and runs each against a cluster that demands TLS and a password.
#
# usage: tests/clients/run.sh PATH/TO/slipher PATH/TO/weed [PYTEST OPTION...]
set -euo pipefail
usage="usage: $0 PATH/TO/slipher PATH/TO/weed [PYTEST OPTION...]"
SLIPHER_BINARY=$(realpath "${1:?$usage}")
WEED_BINARY=$(realpath "${2:?$usage}")
export SLIPHER_BINARY WEED_BINARY
shift 2
cd "$(dirname "$0")"

packages=(postgresql-client default-jdk-headless libpostgresql-jdbc-java ruby-activerecord ruby-pg)
if ! dpkg --status "${packages[@]}" >/dev/null 2>&1; then
    apt-get update --quiet
    apt-get install --quiet --yes --no-install-recommends "${packages[@]}"
fi
venv=$(cargo metadata --no-deps --format-version 1 |
    python3 -c 'import json, sys; print(json.load(sys.stdin)["target_directory"])')/clients
if ! cmp --silent requirements.txt "$venv/requirements.txt"; then
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r requirements.txt
    cp requirements.txt "$venv/"
fi

PATH=$venv/bin:$PATH PYTHONPATH=$PWD/../s3 PYTHONDONTWRITEBYTECODE=1 \
    pytest --quiet -p no:cacheprovider "$@"
if (($# == 0)); then
    (cd ../.. && cargo test --locked --quiet --test integration tokio_client::)
fi
