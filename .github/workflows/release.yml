name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  binaries:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl, name: linux-x86_64}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl, name: linux-arm64}
          - {runner: macos-15, target: x86_64-apple-darwin, name: darwin-x86_64}
          - {runner: macos-15, target: aarch64-apple-darwin, name: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      NAME: ${{ matrix.name }}
      KUBEVET_HOME: ${{ github.repository }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The action looks for the release by the version in Cargo.toml.
      - run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - run: |
          rustup target add "$TARGET"
          cargo build --locked --release --target "$TARGET"
          cp "target/$TARGET/release/kubevet" .
          tar -czf "kubevet-$NAME.tar.gz" kubevet LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.name }}
          path: kubevet-*.tar.gz

  publish:
    needs: binaries
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: |
          scripts/image
          buildah push kubevet "docker-archive:dist/kubevet-image.tar:kubevet:$GITHUB_REF_NAME"
          gzip dist/kubevet-image.tar
      # The repository variable IMAGE is the image's full name, without a tag.
      - if: vars.IMAGE != ''
        run: |
          buildah login --username "$REGISTRY_USER" --password-stdin "${IMAGE%%/*}" <<<"$REGISTRY_TOKEN"
          buildah push kubevet "docker://$IMAGE:$GITHUB_REF_NAME"
        env:
          IMAGE: ${{ vars.IMAGE }}
          REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
      - run: |
          sha256sum kubevet-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --generate-notes --verify-tag ./*
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
