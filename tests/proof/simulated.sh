# What the scripts `seeds` and `power` share.
# shellcheck shell=bash
# shellcheck source=.scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../.scripts/common.sh"

# Optimised, and with its assertions.
build_proof() {
    configure simulated -DCMAKE_CXX_COMPILER=clang++-16 -DCMAKE_CXX_FLAGS=-O1 \
        -DTIDEGATE_BUILD_TESTS=ON -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld-16
    build simulated "$1"
}

# run_proof PROGRAM ARGUMENT...: installs what is missing, builds the program and runs it.
run_proof() {
    need_to_build "${test_packages[@]}"
    locked simulated build_proof "$1"
    exec "$builds/simulated/tests/proof/$1" "${@:2}"
}
