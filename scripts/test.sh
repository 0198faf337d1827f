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

# Netlists with DSP blocks from Yosys 0.23, which Debian 12 has, fail their testbenches. Those from 0.69 pass.
if [[ -z ${YOSYS:-} ]] && ! { echo 0.69; yosys -V | cut -d' ' -f2; } | sort -VC; then
    export YOSYS="$PWD/target/yosys/bin/yosys"
    if [[ ! -x $YOSYS ]] && ! micromamba create -y -q -p "$PWD/target/yosys" -c conda-forge 'yosys>=0.69'; then
        echo "error: the tests need Yosys 0.69 or later: set YOSYS to one, or install micromamba" >&2
        exit 1
    fi
fi

cargo test --locked "$@"

if (($# == 0)); then
    python3 -m venv target/python
    target/python/bin/pip install --quiet -r tests/axi/requirements.txt
    target/python/bin/python -B tests/axi/check_ports.py target/debug/hwgen
fi
