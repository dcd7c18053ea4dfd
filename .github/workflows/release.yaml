name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

defaults:
  run:
    shell: bash

env:
  # The host of the forge's container registry.
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  # First, so that a wrong tag or a missing variable shows at once.
  package:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    outputs:
      image: ${{ steps.names.outputs.image }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
    - id: names
      name: Name the image, in the lower case that registries require
      run: echo "image=${REGISTRY:?Set the repository variable REGISTRY}/${GITHUB_REPOSITORY,,}" >> "$GITHUB_OUTPUT"
    - name: Package the chart
      env:
        IMAGE: ${{ steps.names.outputs.image }}
      run: |
        runbook=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs/alerts.md
        deploy/package-chart "$GITHUB_REF_NAME" "$IMAGE" "$runbook" dist
    - name: Build the wheel
      run: python3 -m pip wheel --no-deps --wheel-dir dist .
    - uses: actions/upload-artifact@v4
      with:
        name: dist
        path: dist
        if-no-files-found: error

  test:
    needs: package
    permissions:
      contents: read
    uses: ./.github/workflows/test.yaml

  push:
    needs: [package, test]
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.package.outputs.image }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
    - uses: actions/download-artifact@v5
      with:
        name: dist
        path: dist
    - uses: docker/setup-qemu-action@v3
    - uses: docker/setup-buildx-action@v3
    - name: Log in
      env:
        TOKEN: ${{ github.token }}
      run: |
        docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
        helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
    - name: Push the image
      run: >-
        docker buildx build --push --platform linux/amd64,linux/arm64 --tag "$IMAGE:${GITHUB_REF_NAME#v}"
        --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
    - name: Push the chart, now that its image is there
      run: helm push dist/*.tgz "oci://$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"

  announce:
    needs: push
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
    - uses: actions/download-artifact@v5
      with:
        name: dist
        path: dist
    - name: Attach the wheel and the chart to a release
      env:
        GH_TOKEN: ${{ github.token }}
      run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
