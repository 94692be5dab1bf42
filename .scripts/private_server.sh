# What the with_* scripts share: a server on loopback that lives as long as the script, and keeps its
# files in $folder. The script defines launch PORT, which calls in_background, and is_up.
#
# For a server called NAME, the command finds its process id in TIDEGATE_TEST_NAME_PID. To restart
# the server, the command kills that process and runs the program TIDEGATE_TEST_NAME_START, which
# it must then stop by itself.
# shellcheck shell=bash

# shellcheck source=.scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

server=
folder=$(mktemp -d)
trap 'stop_server; rm -rf "$folder"' EXIT

free_port() {
    python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# The server has a session of its own, so that it still answers a command that tidies up after
# Ctrl-C, and it dies with this script even if that is killed.
in_background() {
    printf '#!/usr/bin/env bash\nexec %s\n' "${*@Q}" >"$folder/start"
    chmod +x "$folder/start"
    setsid setpriv --pdeathsig KILL "$folder/start" </dev/null &>"$folder/log" &
    server=$!
}

try_to_start() {
    local deadline=$((SECONDS + 60))
    launch "$(free_port)"
    until is_up; do
        if ! kill -0 "$server" 2>/dev/null || ((SECONDS > deadline)); then
            stop_server
            return 1
        fi
        sleep 0.05
    done
}

# start_server NAME: tries twice, because another program may take the port before the server does.
start_server() {
    try_to_start || try_to_start || die "$1 did not start: $(<"$folder/log")"
    export "TIDEGATE_TEST_${1^^}_PID=$server" "TIDEGATE_TEST_${1^^}_START=$folder/start"
}

stop_server() {
    [[ -n $server ]] || return 0
    { kill -KILL "$server" && wait "$server"; } 2>/dev/null || true
    server=
}
