#!/usr/bin/env bash
# Runs docker-compose.yml for real, without pulling an image or compiling in one.
#
# The Dockerfile's two base images are made from this machine's files, and the build image already
# holds the given binary. So all of the Dockerfile runs but its `cargo install`.
#
# usage: tests/compose/run.sh PATH/TO/slipher PATH/TO/write-workload
set -euo pipefail
usage="usage: $0 PATH/TO/slipher PATH/TO/write-workload"
binary=$(realpath "${1:?$usage}")
generator=$(realpath "${2:?$usage}")
cd "$(dirname "$0")/../.."

scratch=$(mktemp -d)
export COMPOSE_PROJECT_NAME=slipher-test-$$
export RUNTIME_IMAGE=$COMPOSE_PROJECT_NAME-runtime BUILD_IMAGE=$COMPOSE_PROJECT_NAME-build
export SLIPHER_IMPORT_FOLDER=$scratch/import SLIPHER_PORT=0 SLIPHER_CONSOLE_PORT=0 SLIPHER_PASSWORD=compose-test
computes=(compute-1 compute-2 compute-3)

compose="docker compose"
$compose version >/dev/null 2>&1 || compose=docker-compose
compose() { $compose "$@"; }

clean_up() {
    local status=$?
    set +e
    ((status == 0)) || compose logs --no-color --tail 40
    compose down --volumes --rmi local --timeout 5
    docker image rm "$BUILD_IMAGE" "$RUNTIME_IMAGE" >/dev/null
    docker image prune --force --filter "label=slipher-test=$COMPOSE_PROJECT_NAME" >/dev/null
    rm -rf "$scratch"
    exit "$status"
}
trap clean_up EXIT

# check WHAT EXPECTED ACTUAL
check() {
    if [[ $3 != "$2" ]]; then
        echo "FAILED: $1: expected '$2', found '$3'" >&2
        exit 1
    fi
    echo "ok: $1"
}

# import_image NAME: makes an image of $root.
import_image() {
    tar --create --directory "$root" --owner 0 --group 0 . |
        docker import --change "ENV PATH=/usr/local/bin:/bin" \
            --change "LABEL slipher-test=$COMPOSE_PROJECT_NAME" - "$1" >/dev/null
}

make_base_images() {
    local root=$scratch/root program
    install -d "$root"/{bin,etc/ssl/certs,usr/local/bin}
    install -d -m 1777 "$root/tmp"
    for program in bash sh install; do
        install "$(command -v $program)" "$root/bin/"
    done
    ldd "$binary" "$root"/bin/* | grep --only-matching '/[^ ]*\.so[^ ]*' | sort -u |
        xargs -I {} install -D {} "$root{}"
    import_image "$RUNTIME_IMAGE"

    install -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
    install --strip "$binary" "$root/usr/local/bin/slipher"
    import_image "$BUILD_IMAGE"
}

# inspect SERVICE TEMPLATE
inspect() {
    docker inspect --format "$2" "$(compose ps --all --quiet "$1")"
}

bring_up() {
    compose up --detach --no-build
    local service deadline=$((SECONDS + 180))
    for service in leader "${computes[@]}"; do
        until [[ $(inspect "$service" '{{.State.Health.Status}}') == healthy ]] || ((SECONDS > deadline)); do
            sleep 1
        done
        check "$service is healthy" healthy "$(inspect "$service" '{{.State.Health.Status}}')"
    done
    address=$(compose port leader 5439)
}

# sql STATEMENT: prints the first row of its result without blanks, asking from outside Docker.
sql() {
    "$binary" sql "postgres://admin:$SLIPHER_PASSWORD@$address/dev" -c "$1" | sed -n '3s/ //gp'
}

install -d "$SLIPHER_IMPORT_FOLDER"
seq 10000 | install -m 644 /dev/stdin "$SLIPHER_IMPORT_FOLDER/numbers.txt"
(umask 022 && "$generator" ssb 0.052 "$SLIPHER_IMPORT_FOLDER")
make_base_images
compose build
bring_up

check "the SQL port is published on loopback" 127.0.0.1 "${address%:*}"
for service in leader "${computes[@]}"; do
    check "$service runs as an ordinary user" 10001 "$(compose exec -T "$service" bash -c 'echo $EUID')"
done
network=${COMPOSE_PROJECT_NAME}_cluster
check "the cluster's network is internal" true "$(docker network inspect --format '{{.Internal}}' "$network")"
for service in "${computes[@]}"; do
    check "$service is on no other network" "$network" \
        "$(inspect "$service" '{{range $name, $_ := .NetworkSettings.Networks}}{{$name}}{{end}}')"
    check "$service publishes no port" 0 "$(inspect "$service" '{{len .HostConfig.PortBindings}}')"
done

sql "CREATE TABLE numbers (n INT) DISTKEY (n)"
sql "COPY numbers FROM '/import/numbers.txt'"
check "every node holds rows" 3 "$(sql "SELECT COUNT(DISTINCT s.node) FROM stv_tbl_perm p
    JOIN stv_slices s ON p.slice = s.slice WHERE p.name = 'numbers' AND p.rows > 0")"
# Rows must pass from node to node to meet their successors.
neighbours="SELECT COUNT(*), SUM(a.n) FROM numbers a JOIN numbers b ON a.n + 1 = b.n"
check "a join across nodes" "9999|49995000" "$(sql "$neighbours")"

benches/python tests/compose/drill.py "postgres://admin:$SLIPHER_PASSWORD@$address/dev" "$compose" "$SLIPHER_IMPORT_FOLDER"

compose stop
for service in leader "${computes[@]}"; do
    check "$service stops cleanly" 0 "$(inspect "$service" '{{.State.ExitCode}}')"
done
compose down
docker volume rm "${COMPOSE_PROJECT_NAME}_leader"
SLIPHER_RECOVER=true bring_up
check "the catalog outlives the leader's volume" "9999|49995000" "$(sql "$neighbours")"
compose down
bring_up
check "the rows outlive their containers" "9999|49995000" "$(sql "$neighbours")"
