#!/usr/bin/env bash
# Builds the Windows wheel, and runs the suite with a Windows Python under Wine. The stored
# models must predict the bits that they did on Linux.
# Needs micromamba, and Debian's wine and wine64.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$(python -c 'import sysconfig; print(sysconfig.get_python_version())')
work=$PWD/build/windows-$version
install=(pip install --quiet --no-compile --target "$work/python/Lib/site-packages"
  --only-binary :all: --platform win_amd64)

rm -rf "$work/wheel"
tools/windows_wheel.sh --outdir "$work/wheel" -Cinstall-args=--tags=runtime,python-runtime,tests
if [ ! -d "$work/python/Lib/site-packages/sklearn" ]; then
  # pip reads the markers for Linux, so colorama and tzdata must be named.
  "${install[@]}" "$work"/wheel/*.whl colorama tzdata \
    h5py hypothesis ngff-zarr nibabel openpyxl polars pydicom pytest scikit-image zarr
fi
"${install[@]}" --upgrade --no-deps "$work"/wheel/*.whl
python-zig cc -target x86_64-windows-gnu -shared -O2 -s tools/wine_random.c \
  -o "$work/python/bcryptprimitives.dll"

# Microsoft's C runtime comes with that Python, and takes the place of Wine's own.
export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase,vcomp140,msvcp140=n,b'
wine winecfg -v win10
wine "$work/python/python.exe" -P -m pytest "$@" < /dev/null 2>&1 | cat
