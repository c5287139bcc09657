python: ["3.11", "3.12", "3.13", "3.14"]
# MSVC cannot build the vector kernels.
c_compiler:
  - if: osx
    then: clang
    else: gcc
c_stdlib:
  - if: linux
    then: sysroot
  - if: osx
    then: macosx_deployment_target
  - if: win
    then: m2w64-sysroot
c_stdlib_version:
  - if: linux
    then: "2.28"
  - if: osx
    then: "11.0"
  - if: win
    then: "12"
