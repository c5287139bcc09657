#!/usr/bin/env bash
# Cross-compiles a wheel for 64-bit Windows on Linux, for the version of the Python that runs it.
# Zig supplies Clang and MinGW-w64, and conda-forge the Windows Python. Needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$(python -c 'import sysconfig; print(sysconfig.get_python_version())')
work=$PWD/build/windows-$version

if [ ! -d "$work/python" ]; then
  micromamba create --yes --quiet --prefix "$work/python" --platform win-64 \
    --channel conda-forge --no-pyc "python=$version"
fi

cat > "$work/python/build-details.json" <<END
{
  "schema_version": "1.0",
  "base_prefix": ".",
  "platform": "win-amd64",
  "language": {"version": "$version"},
  "implementation": {"name": "cpython"},
  "abi": {
    "flags": [],
    "extension_suffix": ".cp${version/./}-win_amd64.pyd",
    "stable_abi_suffix": ".pyd"
  },
  "libpython": {"dynamic": "libs/python${version/./}.lib", "link_extensions": true},
  "c_api": {"headers": "include"}
}
END
cat > "$work/cross.ini" <<END
[binaries]
c = ['python-zig', 'cc', '-target', 'x86_64-windows-gnu']
ar = ['python-zig', 'ar']
cython = 'cython'

[built-in options]
c_args = ['-g0']
c_link_args = ['-s']
python.build_config = '$work/python/build-details.json'

[host_machine]
system = 'windows'
cpu_family = 'x86_64'
cpu = 'x86_64'
endian = 'little'
END

_PYTHON_HOST_PLATFORM=win-amd64 python -m build --wheel --no-isolation \
  -Cbuild-dir="$work/build" -Csetup-args=--cross-file="$work/cross.ini" "$@"
