#!/usr/bin/env bash
# Runs clang-tidy on the sources that are compiled only for Windows. Run it through `make lint-windows`.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=${OPSCOPE_DEV_CACHE:?run this through make lint-windows}/venv/bin

# What Zig adds when it calls its own Clang: the headers of libc++ and MinGW-w64, and their settings.
mapfile -t system < <("$OPSCOPE_DEV_CACHE/toolchain-windows/tools/bin/mingw-g++" -### -c src/cli/main.cpp 2>&1 |
  grep -oP '"-isystem" "[^"]*"|"-D" "[^"]*"' | sed 's/" "//; s/"//g' | awk '!seen[$0]++')
system+=(--target=x86_64-w64-windows-gnu -nostdinc)

tidy() { xargs -0 -P "$(nproc)" -I {} "$tools/clang-tidy" --quiet {} "$@" 2>&1 | { grep -v 'warnings\? generated' || true; }; }

printf '%s\0' tests/hosts/windows/*.c | tidy -- -Iinclude -Itests/hosts/windows "${system[@]/*libcxx*/-w}"
{
  find build-windows -name 'unity_windows_*.cxx' -print0 -o -name 'unity_elsewhere_*.cxx' -print0
  printf '%s\0' src/record/os/windows/*.cpp tests/unit/windows/*.cpp
} | tidy -p build-windows "${system[@]/#/--extra-arg=}"
