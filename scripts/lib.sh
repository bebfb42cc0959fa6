# What the scripts share: installing missing Debian packages, and building. Source it; it moves to the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build_dir=${BRAZE_BUILD_DIR:-build}
build_packages=(
  ccache cmake g++ ninja-build pkgconf
  libcli11-dev libdlpack-dev libfmt-dev libsleef-dev libspdlog-dev libxxhash-dev libzstd-dev llvm-19-dev nlohmann-json3-dev zlib1g-dev
  catch2 dataset-fashion-mnist librapidcheck-dev
)

install_packages() {
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "This system has no apt-get. Make sure that it has what these Debian packages provide:" >&2
    printf '  %s\n' "$@" >&2
    return
  fi
  local missing=() package as_root=()
  for package in "$@"; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  if ((EUID != 0)); then
    command -v sudo >/dev/null || { echo "There is no sudo. Install them as root, and run this again." >&2 && exit 1; }
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

configure() {
  install_packages "${build_packages[@]}"
  # CCACHE_BASEDIR lets another checkout reuse this one's objects.
  export CCACHE_BASEDIR=$PWD
  cmake -S . -B "$build_dir" -G Ninja --log-level=WARNING -DBUILD_TESTING=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$(command -v ccache)" -DBRAZE_WARNINGS_AS_ERRORS="${BRAZE_WARNINGS_AS_ERRORS:-OFF}" >&2
}

# build [TARGET ...]
build() {
  configure
  cmake --build "$build_dir" --parallel "$(getconf _NPROCESSORS_ONLN)" --target "${@:-all}" >&2
}

# Sets `python` to one that has torch and numpy: BRAZE_PEER_PYTHON, or else one that micromamba makes.
find_pytorch() {
  python=${BRAZE_PEER_PYTHON:-$build_dir/peers/bin/python}
  if [[ -z ${BRAZE_PEER_PYTHON:-} && ! -x $python ]]; then
    command -v micromamba >/dev/null || { echo "Install micromamba, or set BRAZE_PEER_PYTHON." >&2 && exit 1; }
    micromamba create -q -y -p "$(realpath "$build_dir")/peers" -c conda-forge python=3.13 pytorch-cpu=2.14.1 numpy >&2
  fi
}
