#!/usr/bin/env bash
# Fuzzes the readers under ASan and UBSan: fuzz.sh [SECONDS [TARGET...]]. Needs clang 15 or later, with libFuzzer.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || targets=(logs ggml-json chrome file)
build=${OPSCOPE_FUZZ_BUILD:-build-fuzz}

cmake -S tests/fuzz -B "$build" -G Ninja -DCMAKE_CXX_COMPILER="${CXX:-clang++}" >/dev/null
cmake --build "$build"
for target in "${targets[@]}"; do
  corpus=$build/corpus/$target
  mkdir -p "$corpus"
  if [[ $target == file ]]; then
    gzip -c tests/fixtures/import/chrome.json >"$corpus/gzip"
    zstd -c tests/fixtures/import/llama.log >"$corpus/zstd"
    iconv -t UTF-16 tests/fixtures/import/bench.md >"$corpus/utf-16"
  fi
  OPSCOPE_FUZZ_TARGET=$target "$build/fuzz" -max_total_time="$seconds" -max_len=4096 -timeout=20 -print_final_stats=1 \
    -artifact_prefix="$build/$target-" "$corpus" tests/fixtures/import
done
