#!/usr/bin/env bash
# The steps of a release that publish nothing. `check` and `package` read IMAGE_REPOSITORY, and `check` CHART_REPOSITORY.
#
#   release.sh check TAG               the tag, the package and the chart agree, and the variables are usable
#   release.sh trust                   npm would let this workflow publish this version
#   release.sh package DIGEST FOLDER   writes the chart, the one-file manifest and the npm package, for that image
#   release.sh krew HOMEPAGE FOLDER    prints krew's manifest for the folder's kubectl-expand-OS-ARCH.tar.gz
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

fail() {
  echo "error: $1" >&2
  exit 1
}

need_repository() {
  local host='[a-z0-9-]+((\.[a-z0-9-]+)+(:[0-9]+)?|:[0-9]+)'
  [ -n "${!1:-}" ] || fail "$1 is not set: make it a variable of the repository, such as HOST/$2"
  [[ ${!1} =~ ^$host(/[a-z0-9._-]+)+$ ]] || fail "$1 is \"${!1}\": give HOST/$2 in lower case, with no scheme and no tag"
}

version_in() { node --print 'JSON.parse(fs.readFileSync(process.argv[1])).version' "$root/$1"; }
chart_field() { sed -n "s/^$1: *['\"]\{0,1\}\([^'\"]*\).*/\1/p" "$root/manifests/chart/Chart.yaml"; }

check() {
  local tag=$1
  [[ $tag =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] || fail "the tag $tag is not like v1.2.3 or v1.2.3-rc.1"
  agrees() { [ "v$2" = "$tag" ] || fail "the tag is $tag, but $1 has $2: $3, commit, and tag again"; }
  agrees package.json "$(version_in package.json)" "run npm version ${tag#v} --no-git-tag-version"
  agrees package-lock.json "$(version_in package-lock.json)" 'run npm install'
  agrees "the chart's version" "$(chart_field version)" 'run npm run chart'
  agrees "the chart's appVersion" "$(chart_field appVersion)" 'run npm run chart'
  need_repository IMAGE_REPOSITORY OWNER/csi-expander
  need_repository CHART_REPOSITORY OWNER/charts
  [ "$CHART_REPOSITORY/csi-expander" != "$IMAGE_REPOSITORY" ] ||
    fail "the chart would overwrite the image, since Helm adds /csi-expander to CHART_REPOSITORY: end that in /charts"
  echo "$tag can be released as $IMAGE_REPOSITORY:${tag#v}"
}

# A dry run asks for the same short-lived token as a real one, but reports the outcome only in its verbose log.
trust() {
  local log
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cp "$root/package.json" "$scratch"
  log=$(cd "$scratch" && npm pkg delete scripts && npm publish --dry-run --tag next --loglevel verbose 2>&1) ||
    fail "npm would refuse this version: $(grep 'npm error' <<<"$log")"
  grep -q 'oidc Successfully retrieved' <<<"$log" ||
    fail "npm does not trust this workflow: make release.yml the package's trusted publisher, and use npm 11.5.1 or later. $(grep ' oidc ' <<<"$log")"
  echo 'npm trusts this workflow'
}

krew() {
  local homepage=$1 version archive os arch
  local archives=("$2"/kubectl-expand-*-*.tar.gz)
  [ -f "${archives[0]}" ] || fail "$2 has no kubectl-expand-OS-ARCH.tar.gz"
  version=v$(version_in package.json)
  cat <<YAML
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: expand
spec:
  version: $version
  homepage: $homepage
  shortDescription: Grow volumes safely, one replica at a time
  description: |
    Shows how full claims are, explains why one cannot grow, and grows the
    volumes of a StatefulSet or Deployment one replica at a time.
  caveats: |
    Restarting a pod to grow its volume needs csi-expander in the cluster.
    For completion, link kubectl_complete-expand on your PATH to kubectl-expand.
  platforms:
YAML
  for archive in "${archives[@]}"; do
    IFS=- read -r _ _ os arch <<<"$(basename "$archive" .tar.gz)"
    cat <<YAML
    - selector:
        matchLabels: { os: $os, arch: $arch }
      uri: $homepage/releases/download/$version/$(basename "$archive")
      sha256: '$(sha256sum <"$archive" | cut -d ' ' -f 1)'
      bin: kubectl-expand$([ "$os" != windows ] || echo .exe)
YAML
  done
}

package() {
  local digest=$1 folder
  need_repository IMAGE_REPOSITORY OWNER/csi-expander
  [[ $digest =~ ^sha256:[0-9a-f]{64}$ ]] || fail "\"$digest\" is not an image's digest"
  mkdir -p "$2/chart" "$2/npm"
  folder=$(cd "$2" && pwd)
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT

  # No digest in the chart: it would outrank the tag of whoever sets image.tag.
  cp -R "$root/manifests/chart" "$scratch/chart"
  sed "/^image:/,/^[^ ]/s|^  repository: .*|  repository: $IMAGE_REPOSITORY|" \
    "$root/manifests/chart/values.yaml" >"$scratch/chart/values.yaml"
  helm package "$scratch/chart" --destination "$folder/chart"
  local render=(helm template csi-expander "$folder/chart/csi-expander-$(chart_field version).tgz"
    --namespace csi-expander --kube-version 1.34.0)
  "${render[@]}" >"$scratch/default.yaml"
  grep -qF "$IMAGE_REPOSITORY:$(chart_field appVersion)" "$scratch/default.yaml" ||
    fail "the packaged chart does not default to $IMAGE_REPOSITORY: see image.repository in its values.yaml"

  # Helm leaves the namespace to its user.
  { cat "$root/manifests/namespace.yaml" && "${render[@]}" --set "image.digest=$digest"; } >"$folder/csi-expander.yaml"
  (cd "$root" && npm pack --silent --pack-destination "$folder/npm")
}

case "${1:-} $#" in
  'check 2') check "$2" ;;
  'trust 1') trust ;;
  'package 3') package "$2" "$3" ;;
  'krew 3') krew "$2" "$3" ;;
  *) fail 'usage: release.sh check TAG | trust | package DIGEST FOLDER | krew HOMEPAGE FOLDER' ;;
esac
