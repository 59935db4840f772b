# shellcheck shell=bash
# For scripts that run servers on loopback: a scratch folder, and servers that end with the script.
cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
scratch=$(mktemp -d)
servers=()

clean_up() {
  local status=$?
  if ((status)); then grep -hv '^\sat ' "$scratch"/*.log | tail -n 20 >&2 || true; fi
  if ((${#servers[@]})); then kill "${servers[@]}" 2>/dev/null || true; fi
  wait
  rm -rf "$scratch"
  exit "$status"
}
trap clean_up EXIT

# serve NAME COMMAND...
serve() {
  "${@:2}" >"$scratch/$1.log" 2>&1 &
  servers+=($!)
}

# keep_running PID_FILE COMMAND...
keep_running() {
  trap 'kill -9 $!; exit' TERM
  while true; do
    "${@:2}" &
    echo $! >"$1"
    wait $! || sleep 1
  done
}

free_port() {
  python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# await WHAT COMMAND...
await() {
  for _ in $(seq 450); do
    if "${@:2}" 2>/dev/null; then return; fi
    kill -0 "${servers[@]}" || break
    sleep 0.2
  done
  echo "gave up waiting for $1" >&2
  return 1
}

listens() {
  : <>"/dev/tcp/127.0.0.1/$1"
}
