#!/usr/bin/env bash
# Installs what is missing for one of: build, demo, test, lint. Each includes those before it. `cross` adds to `build`
# what compiling for aarch64 takes. `wheel` needs no compiler, since it gets its own, and `foreign` adds to that what
# building and testing for other systems takes. `windows` is what building for Windows takes, and `wine` adds to `test`
# what testing that takes.
#
# Every package that is named here must be in each current release of Debian and Ubuntu. Tools whose version matters
# come from PyPI.
set -euo pipefail
cd "$(dirname "$0")/.."

level=${1:?usage: setup.sh build|demo|test|lint|cross|wheel|foreign|windows|wine}
venv=${OPSCOPE_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/opscope-dev}/venv

packages=(g++ cmake ninja-build pkgconf libcli11-dev libfmt-dev libzstd-dev nlohmann-json3-dev libsimdjson-dev zlib1g-dev
  libicu-dev libsqlite3-dev libtomlplusplus-dev libyaml-cpp-dev libpng-dev libcpp-httplib-dev libcapstone-dev libvulkan-dev
  opencl-c-headers glslang-tools prometheus-cpp-dev libncurses-dev libdw-dev esbuild python3-xstatic-dagre)
requirements=(-r scripts/requirements.txt)
if [[ $level == wheel || $level == foreign ]]; then
  packages=(cmake ninja-build)
  requirements+=(scikit-build-core==1.2.1 auditwheel==6.8.2)
fi
if [[ $level == foreign ]]; then
  packages+=(bubblewrap file musl qemu-user-static)
  requirements+=(ziglang==0.17.1)
fi
if [[ $level == windows ]]; then
  packages=(cmake ninja-build)
  requirements+=(scikit-build-core==1.2.1 wheel ziglang==0.17.1)
fi
if [[ $level != build ]]; then
  packages+=(python3 python3-venv ca-certificates)
fi
if [[ $level == test || $level == lint || $level == wine ]]; then
  packages+=(libgtest-dev libgmock-dev librapidcheck-dev binutils dpkg-dev file man-db zsh fish zstd graphviz
    mesa-vulkan-drivers vulkan-validationlayers pocl-opencl-icd ocl-icd-opencl-dev libclblast-dev)
  packages+=(bubblewrap chromium musl-tools tmux)
  # Ubuntu has perf only in a package for each kernel.
  ! grep -qx ID=debian /etc/os-release 2>/dev/null || packages+=(linux-perf)
  requirements+=(playwright==1.66.1 pytest-xdist==3.8.0 duckdb==2.0.0 pandas pyarrow==26.0.1 diskcache jinja2)
  requirements+=(markdown-it-py==4.4.0)
fi
if [[ $level == wine ]]; then
  packages+=(wine wine64 xvfb)
fi
if [[ $level == lint ]]; then
  packages+=(git shellcheck eslint node-typescript)
  requirements+=(clang-format==14.0.6 clang-tidy==22.1.8 ruff==0.17.8 mypy==2.5.0 scikit-build-core==1.2.1)
fi
if [[ $level == cross ]]; then
  packages+=(g++-aarch64-linux-gnu qemu-user libzstd-dev:arm64 libcapstone-dev:arm64)
fi

install_packages() {
  local missing=() package as_root=()
  # environment.yml has all that a build needs.
  if [[ $level == build || $level == demo ]] && [[ -e ${CONDA_PREFIX:-/nowhere}/include/httplib.h ]]; then
    return
  fi
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. If the build fails, use environment.yml, or install your system's: ${packages[*]}" >&2
    return
  fi
  for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) =~ ^installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  [[ $level != cross ]] || "${as_root[@]}" dpkg --add-architecture arm64
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

install_python_packages() {
  local stamp
  stamp=$venv/installed-$({ cat scripts/requirements.txt && echo "${requirements[@]}"; } | cksum | tr ' ' -)
  [[ ! -e $stamp ]] || return 0
  echo "Installing Python packages into $venv"
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet "${requirements[@]}"
  touch "$stamp"
}

install_packages
[[ $level == build ]] || install_python_packages
