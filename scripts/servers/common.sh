# shellcheck shell=bash
# For scripts that run servers on loopback: a scratch folder, and servers that end with the script.
cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
scratch=$(mktemp -d)
servers=()

clean_up() {
  local status=$?
  if ((status)); then tail -n 20 "$scratch"/*.log >&2 || true; fi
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

free_port() {
  python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# await WHAT COMMAND...
await() {
  for _ in $(seq 600); do
    if "${@:2}" 2>/dev/null; then return; fi
    sleep 0.2
  done
  echo "gave up waiting for $1" >&2
  return 1
}

listens() {
  : <>"/dev/tcp/127.0.0.1/$1"
}
