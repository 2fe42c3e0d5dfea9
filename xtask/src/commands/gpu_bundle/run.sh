#!/bin/sh
# Runs halocline's GPU tests and its GPU benchmark.
#
#   ./run                  both
#   ./run test
#   ./run bench [SHRINK]   SHRINK divides every side and number of steps
#
# It needs NVIDIA's driver, and NVRTC 12 or 13 with its headers. If those are not found, set
# HALOCLINE_NVRTC to a CUDA toolkit, or to a Python environment that has NVIDIA's wheels:
#
#   pip install nvidia-cuda-nvrtc nvidia-cuda-runtime nvidia-cuda-cccl
#
# The programs are unpacked under TMPDIR, or /tmp, which must allow them to be executed.
set -u
unpacked=$(mktemp -d) || exit 2
trap 'rm -rf "$unpacked"' EXIT
trap 'exit 130' INT TERM
tar -xzf "$(dirname "$0")/programs.tar.gz" --no-same-owner -C "$unpacked" || exit 2
bin=$unpacked/bin
failed=

part() {
    echo "== $*"
    program=$1
    shift
    "$bin/$program" "$@" || failed="$failed $program"
}

tests() {
    skip=
    if ! command -v gcc >/dev/null; then
        echo "NOT RUN: three tests that compare with the CPU, since there is no gcc"
        skip="--skip cuda::stencils::flushing --skip cuda::stencils::one_persistent"
        skip="$skip --skip cuda::stencils::device_functions"
    fi
    # The emulated tests need the emulator, for two devices or injected failures.
    part test-tensor cuda:: --skip cuda::emulated::
    # shellcheck disable=SC2086
    part test-jit cuda:: $skip
    part test-halocline_sim tests::cuda::
    HALOCLINE_DEVICE=cuda
    export HALOCLINE_DEVICE
    part test-sim --skip cuda::emulated::
}

case ${1:-both} in
both)
    tests
    part gpu
    ;;
test) tests ;;
bench) part gpu "${2:-1}" ;;
*)
    echo "usage: $0 [test | bench [SHRINK]]" >&2
    exit 2
    ;;
esac

if [ -n "$failed" ]; then
    echo "FAILED:$failed"
    exit 1
fi
echo "All passed."
