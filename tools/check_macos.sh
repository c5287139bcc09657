#!/usr/bin/env bash
# Compiles and links every module for arm64 macOS on Linux, and runs none of them.
# Zig supplies Clang and the system's headers, and conda-forge Python's. Needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/macos

if [ ! -d "$work/python" ]; then
  CONDA_OVERRIDE_OSX=11 micromamba create --yes --quiet --prefix "$work/python" \
    --platform osx-arm64 --channel conda-forge --no-pyc --no-deps python=3.11
fi

# Meson asks the Linux Python for its headers, so those for macOS must come first.
cat > "$work/cross.ini" <<END
[binaries]
c = ['python-zig', 'cc', '-target', 'aarch64-macos.11.0', '-I$work/python/include/python3.11']
ar = ['python-zig', 'ar']
cython = 'cython'
python = 'python'

[built-in options]
c_args = ['-g0']

[host_machine]
system = 'darwin'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END

# Zig leaves a file in the working directory when Meson probes it.
source=$PWD
cd "$work"
meson setup --reconfigure --cross-file cross.ini build "$source"
meson compile -C build "$@"
