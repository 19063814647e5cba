#!/usr/bin/env bash
# Installs the last commit as a stranger would, from a tarball and from a git URL, each into an empty folder.
# There the demo must run, and `kubectl expand` must answer on the cluster that it keeps.
set -euo pipefail

repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
scratch=$(mktemp -d)
demo=
trap '[ -z "$demo" ] || kill "$demo" 2>/dev/null; rm -rf "$scratch"' EXIT

fail() {
  echo "$1" >&2
  exit 1
}

check() {
  local name=$1 source=$2 bin=$scratch/$1/node_modules/.bin log=$scratch/$1.log
  echo "Installing from the $name"
  mkdir "$scratch/$name"
  cd "$scratch/$name"
  npm install --prefix . --no-audit --no-fund --loglevel=error "$source"

  "$bin/csi-expander" demo --keep >"$log" 2>&1 &
  demo=$!
  until grep -qs 'export KUBECONFIG=' "$log"; do
    kill -0 "$demo" 2>/dev/null || fail "The demo ended early: $(cat "$log")"
    sleep 1
  done
  local answer
  answer=$(eval "$(grep 'export KUBECONFIG=' "$log")" && PATH=$bin:$PATH kubectl expand explain data 2>&1) || true
  [[ $answer == *'pod app'* ]] || fail "kubectl expand did not name the pod that uses the claim: $answer"
  kill "$demo"
  wait "$demo"
  demo=
  echo "From the $name, csi-expander demo and kubectl expand work"
}

git clone --quiet "$repository" "$scratch/clone"
cd "$scratch/clone"
npm ci --no-audit --no-fund --loglevel=error
npm pack --silent --pack-destination "$scratch"

check tarball "$scratch"/csi-expander-*.tgz
check git-url "git+file://$scratch/clone"
