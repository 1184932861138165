#!/usr/bin/env bash
# Fuzzes the parsers under ASan and UBSan: fuzz.sh [SECONDS [TARGET...]]. Needs clang-22 and libclang-rt-22-dev.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(sed -n 's/^ *{"\([a-z-]*\)",.*/\1/p; s/^LOG_READER(\(.*\))/\1/p' \
  tests/fuzz/fuzz.cpp src/read/logs/log_list.inc)
build=${OPSCOPE_FUZZ_BUILD:-build-fuzz}

cmake -S tests/fuzz -B "$build" -G Ninja -DCMAKE_CXX_COMPILER="${CXX:-clang++-22}" >/dev/null
cmake --build "$build"
for target in "${targets[@]}"; do
  corpus=$build/corpus/$target
  mkdir -p "$corpus"
  case $target in
    file)
      gzip -c tests/fixtures/import/chrome.json >"$corpus/gzip"
      zstd -c tests/fixtures/import/llama.log >"$corpus/zstd"
      iconv -t UTF-16 tests/fixtures/import/bench.md >"$corpus/utf-16"
      ;;
    manifest) cp tests/fixtures/version-1.bundle/manifest.json "$corpus" ;;
    script) cp scripts/*.sh "$corpus" ;;
    service)
      printf '[Service]\nEnvironment="A=1" B=2\nExecStart=/bin/llama-server -fa on \\\n -ub 8\n' >"$corpus/unit"
      printf 'FROM llama.cpp:server\nENV A=1 B="2"\nCMD ["-ub", "8"]\n' >"$corpus/dockerfile"
      printf 'services:\n  a:\n    image: llama.cpp\n    command: -ub 8\n    environment: [A=1]\n' >"$corpus/compose"
      printf 'macros:\n  m: llama-server\nmodels:\n  a:\n    cmd: %s -ub 8\n' "\${m}" >"$corpus/llama-swap"
      ;;
    tensor)
      printf '\x93NUMPY\1\0\x32\0{"descr":"<f2","fortran_order":True,"shape":(2,1)}1234' >"$corpus/npy"
      printf '\1\0\0\0\1\0\0\0\0\0\0\0\1\0\0\0x1234' >"$corpus/ggml"
      ;;
  esac
  OPSCOPE_FUZZ_TARGET=$target "$build/fuzz" -max_total_time="$seconds" -max_len=4096 -timeout=20 -print_final_stats=1 \
    -artifact_prefix="$build/$target-" "$corpus" tests/fixtures/import
done
