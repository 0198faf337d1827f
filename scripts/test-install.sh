#!/usr/bin/env bash
# Installs the committed hwgen from a git URL and from its packages, and has each build and verify a model elsewhere.
# An argument, `git` or `packages`, picks one way.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$checkout/models/tiny-mlp.onnx" "$work"
cd "$work"

from_git() {
    cargo install --locked --git "file://$checkout" --root git hwgen
}

# The packages and their dependencies stand in for the registry, so nothing comes from the checkout.
from_packages() {
    git clone -q "$checkout" clone
    (cd clone && cargo package --workspace --locked --no-verify --target-dir "$work/packed")
    (cd clone && cargo vendor --locked --quiet --respect-source-config "$work/registry")
    rm -rf clone
    for package in packed/package/*.crate; do
        tar -xzf "$package" -C registry
        printf '{"files": {}, "package": "%s"}' "$(shasum -a 256 "$package" | cut -d' ' -f1)" \
            >"registry/$(basename "$package" .crate)/.cargo-checksum.json"
    done
    cargo install --locked --root packages hwgen \
        --config 'source.crates-io.replace-with = "packages"' --config "source.packages.directory = '$work/registry'"
}

for way in ${1:-git packages}; do
    "from_$way"
    "$way/bin/hwgen" build tiny-mlp.onnx --bus-width 32 --writable-weights --multipliers 4
    "$way/bin/hwgen" verify generated/tiny-mlp
done
