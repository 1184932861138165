#!/usr/bin/env bash
# Checks formatting, lints and types. Run it through `make lint`, which installs the tools.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=${OPSCOPE_DEV_CACHE:?run this through make lint}/venv/bin

files() { git ls-files --cached --others --exclude-standard -z -- "$@"; }

files '*.cpp' '*.h' '*.c' | xargs -0 clang-format --dry-run -Werror
files '*.sh' .ci/run | xargs -0 shellcheck
"$tools/ruff" format --check --quiet .
"$tools/ruff" check --quiet .
"$tools/mypy"
# A Node.js that is not Debian's own does not look where Debian keeps ESLint's modules.
NODE_PATH=/usr/share/nodejs eslint --max-warnings 0 viewer
tsc -p viewer

llama=$("$tools/python" -c 'from scripts import assets; print(assets.stock_llama())')
files '*.c' | xargs -0 -I {} clang-tidy-22 --quiet {} -- -isystem "$llama/include" 2>&1 | { grep -v 'warnings generated' || true; }
files '*.cpp' | xargs -0 -n 1 -P "$(nproc)" clang-tidy-22 --quiet -p build-lint --extra-arg=-Wno-unknown-warning-option \
  --extra-arg=-Wno-ignored-optimization-argument 2>&1 | { grep -v 'warnings generated' || true; }
