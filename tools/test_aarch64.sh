#!/usr/bin/env bash
# Cross-compiles ndftree for aarch64 on x86-64 Linux, and runs tests under emulation. The stored
# models among them must predict the bits that they did on x86-64.
# Needs micromamba, and Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/aarch64
packages=$work/python/lib/python3.11/site-packages

if [ ! -d "$packages/sklearn" ]; then
  CONDA_OVERRIDE_GLIBC=2.28 micromamba create --yes --quiet --prefix "$work/python" \
    --platform linux-aarch64 --channel conda-forge --no-pyc python=3.11 libstdcxx
  pip install --quiet --target "$packages" --only-binary :all: --python-version 3.11 \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    click hypothesis imagecodecs matplotlib netpbmfile pandas pyarrow pytest python-calamine \
    scikit-image scikit-learn tqdm
fi

cat > "$work/run-python" <<END
#!/bin/sh
exec qemu-aarch64 -L /usr/aarch64-linux-gnu -0 "$work/run-python" \\
  -E PYTHONHOME="$work/python" "$work/python/bin/python3.11" "\$@"
END
chmod +x "$work/run-python"
cat > "$work/cross.ini" <<END
[binaries]
c = 'aarch64-linux-gnu-gcc'
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
cython = 'cython'
python = '$work/run-python'

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END

meson setup --reconfigure --cross-file "$work/cross.ini" -Dopenmp=enabled \
  -Dpython.platlibdir="$packages" -Dpython.purelibdir="$packages" "$work/build"
meson install --quiet -C "$work/build"
# pip would write this record, from which ndftree reads its version.
mkdir -p "$packages/ndftree-0.dist-info"
printf 'Metadata-Version: 2.1\nName: ndftree\nVersion: 0\n' > "$packages/ndftree-0.dist-info/METADATA"

if [ $# -eq 0 ]; then
  set -- tests/core/test_{kernels,boxes,descent,method}.py tests/format/test_{files,stored_models}.py
fi
"$work/run-python" -P -m pytest "$@"
