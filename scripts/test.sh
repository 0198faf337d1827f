#!/usr/bin/env bash
# Installs the simulators and Yosys if they are missing, then runs every test. Arguments go to `cargo test`,
# and leave out the check of the AXI ports, which needs Python.
set -euo pipefail
cd "$(dirname "$0")/.."

missing=()
for program in verilator iverilog yosys make g++; do
    command -v "$program" >/dev/null || missing+=("$program")
done

if ((${#missing[@]})); then
    echo "Installing ${missing[*]}" >&2
    if command -v apt-get >/dev/null; then
        as_root=(env DEBIAN_FRONTEND=noninteractive)
        ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
        "${as_root[@]}" apt-get update -qq
        "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
    elif command -v brew >/dev/null; then
        brew install verilator icarus-verilog yosys
    else
        echo "error: install ${missing[*]} with this system's package manager, and run this again" >&2
        exit 1
    fi
fi

cargo test --locked "$@"

if (($# == 0)); then
    python3 -m venv target/python
    target/python/bin/pip install --quiet -r tests/axi/requirements.txt
    target/python/bin/python -B tests/axi/check_ports.py target/debug/hwgen
fi
