# CONTRIBUTING.md has the variables and secrets that this needs.
name: Release

on:
  push:
    tags: ['v[0-9]*']

permissions: {}

concurrency:
  group: release

defaults:
  run:
    shell: bash

env:
  IMAGE_REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
  CHART_REPOSITORY: ${{ vars.CHART_REPOSITORY }}

jobs:
  # Before anything is published, so that a missing setting leaves no half of a release.
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      contents: read
      # To ask npm whether it trusts this workflow.
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - name: Check the version and the variables
        run: scripts/release.sh check "$GITHUB_REF_NAME"
      - name: Check the secrets
        if: env.COMPLETE != 'true'
        env:
          COMPLETE: ${{ secrets.REGISTRY_USERNAME != '' && secrets.REGISTRY_PASSWORD != '' }}
        run: |
          echo '::error::Set the repository secrets REGISTRY_USERNAME and REGISTRY_PASSWORD.'
          exit 1
      - name: Check that npm would accept the package
        run: scripts/release.sh trust

  test:
    needs: check
    permissions:
      contents: read
    uses: ./.github/workflows/ci.yml

  # Each on its own platform, because the executable is a copy of the Node that builds it, with that Node's bytecode.
  executable:
    needs: check
    strategy:
      matrix:
        include:
          - { platform: linux-amd64, runner: ubuntu-24.04 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm }
          - { platform: darwin-amd64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: windows-amd64, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: npm ci --no-audit --no-fund
      - run: npm run executable
      - name: Start it
        run: |
          version=$(bin/kubectl-expand --version)
          [ "v$version" = "$GITHUB_REF_NAME" ] || { echo "::error::The executable says $version."; exit 1; }
          bin/kubectl-expand resize --help
      - name: Pack it, with its licence and Node's
        env:
          PLATFORM: ${{ matrix.platform }}
        run: |
          cp LICENSE bin/
          cp "$(node --print 'path.join(process.execPath, os.platform() === "win32" ? ".." : "../..", "LICENSE")')" bin/LICENSE.node
          (cd bin && tar -czf "../kubectl-expand-$PLATFORM.tar.gz" -- *)
      - uses: actions/upload-artifact@v4
        with:
          name: executable-${{ matrix.platform }}
          path: kubectl-expand-*.tar.gz
          if-no-files-found: error

  image:
    needs: [test, executable]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
      # For the signature, which needs no key.
      id-token: write
    outputs:
      digest: ${{ steps.build.outputs.digest }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The build saves V8's bytecode, so it must run as the image's own architecture.
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: sigstore/cosign-installer@v3
      - name: Log in
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: docker login "${IMAGE_REPOSITORY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
      - name: Build and push
        id: build
        run: |
          version=${GITHUB_REF_NAME#v}
          docker buildx build --push --platform linux/amd64,linux/arm64 --provenance mode=max --sbom true \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.version=$version" \
            --metadata-file "$RUNNER_TEMP/image.json" --tag "$IMAGE_REPOSITORY:$version" .
          digest=$(jq --exit-status --raw-output '."containerimage.digest"' "$RUNNER_TEMP/image.json")
          echo "digest=$digest" >>"$GITHUB_OUTPUT"
      - name: Start it on both architectures
        env:
          DIGEST: ${{ steps.build.outputs.digest }}
        run: |
          for platform in linux/amd64 linux/arm64; do
            version=$(docker run --rm --read-only --platform "$platform" "$IMAGE_REPOSITORY@$DIGEST" --version)
            [ "v$version" = "$GITHUB_REF_NAME" ] || { echo "::error::On $platform the image says $version."; exit 1; }
            docker image rm "$IMAGE_REPOSITORY@$DIGEST"
          done
      - name: Sign
        env:
          DIGEST: ${{ steps.build.outputs.digest }}
        run: cosign sign --yes --recursive "$IMAGE_REPOSITORY@$DIGEST"

  # Like `executable`, it runs npm's packages outside a container, so it has no secret and can write nothing.
  package:
    needs: image
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: azure/setup-helm@v4
      - run: npm ci --no-audit --no-fund
      - name: Name the repository, which npm compares with the provenance
        run: npm pkg set repository.type=git "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
      - name: Make the chart, the manifest and the npm package
        env:
          DIGEST: ${{ needs.image.outputs.digest }}
        run: scripts/release.sh package "$DIGEST" "$RUNNER_TEMP/release"
      - uses: actions/download-artifact@v5
        with:
          pattern: executable-*
          merge-multiple: true
          path: ${{ runner.temp }}/release/executables
      - name: Make krew's manifest
        run: scripts/release.sh krew "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$RUNNER_TEMP/release/executables" >"$RUNNER_TEMP/release/expand.yaml"
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: ${{ runner.temp }}/release
          if-no-files-found: error

  chart:
    needs: package
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions: {}
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: release
      - uses: azure/setup-helm@v4
      - name: Push
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          helm registry login "${CHART_REPOSITORY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          helm push chart/*.tgz "oci://$CHART_REPOSITORY"

  npm:
    needs: package
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      # npm exchanges this identity for a short-lived token, and records it as the provenance.
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: release
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - name: Publish
        env:
          CHANNEL: ${{ contains(github.ref_name, '-') && 'next' || 'latest' }}
        run: npm publish ./npm/*.tgz --provenance --access public --tag "$CHANNEL"

  announce:
    needs: [chart, npm]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: release
      - name: Publish the release, with the manifests and the executables
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: gh release create "$GITHUB_REF_NAME" csi-expander.yaml expand.yaml chart/*.tgz executables/* --verify-tag --generate-notes --prerelease="$PRERELEASE"
