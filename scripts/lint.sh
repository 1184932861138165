#!/usr/bin/env bash
# Checks formatting, lints and types. Run it through `make lint`, which installs the tools.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=${OPSCOPE_DEV_CACHE:?run this through make lint}/venv/bin

files() { git ls-files --cached --others --exclude-standard -z -- "$@"; }

files '*.cpp' '*.h' '*.c' | xargs -0 "$tools/clang-format" --dry-run -Werror
# Two types of one name in one namespace would link, and then crash. Only the folders for systems may share names.
# shellcheck disable=SC2016 # The dollars are awk's.
twice=$(files 'src/*.h' | grep -zv '/windows/\|/macos/' | xargs -0 awk '
  /^namespace opscope/ { space = $2 }
  /^(struct|class|enum class) [A-Z].*[{]/ {
    type = space "::" ($1 == "enum" ? $3 : $2)
    if (type in header && header[type] != FILENAME) print FILENAME ": " $0
    header[type] = FILENAME
  }')
[[ -z $twice ]] || { echo "Another header defines this type too: $twice" && exit 1; }
files '*.sh' .ci/run | xargs -0 shellcheck
"$tools/ruff" format --check --quiet .
"$tools/ruff" check --quiet .
"$tools/mypy"
# A Node.js that is not Debian's own does not look where Debian keeps ESLint's modules.
NODE_PATH=/usr/share/nodejs eslint --format unix --max-warnings 0 viewer
tsc -p viewer

tidy() { xargs -0 -P "$(nproc)" -I {} "$tools/clang-tidy" --quiet {} "$@" 2>&1 | { grep -v 'warnings\? generated' || true; }; }

llama=$("$tools/python" -c 'from scripts import assets; print(assets.stock_llama())')
files '*.c' ':!:*/windows/*' ':!:*/fake_gpus_host.c' | tidy -- -isystem "$llama/include" -Iinclude
# That host is a backend of the newest ggml, and needs its private headers.
ggml=$("$tools/python" -c 'from scripts import newest_llama; print(newest_llama.source() / "ggml")')
files '*/fake_gpus_host.c' | tidy -- -isystem "$ggml/include" -isystem "$ggml/src"

# Each folder is checked as the one file that it is compiled as, and every other source by itself.
mapfile -d '' folders < <(find build-lint -name 'unity_*.cxx' -print0)
{
  printf '%s\0' "${folders[@]}"
  files '*.cpp' ':!:*/macos/*' ':!:*/windows/*' ':!:*/elsewhere/*' | grep -zvxFf <(sed -n "s|^#include \"$PWD/\(.*\)\"|\1|p" "${folders[@]}")
} | tidy -p build-lint --extra-arg=-isystem"$llama/include" \
  --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-ignored-optimization-argument \
  --extra-arg=-Wno-deprecated-declarations # which libstdc++ 12 draws with its own stable_sort
