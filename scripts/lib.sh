# What the scripts share: installing missing Debian packages, and building. Source it; it moves to the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Other checkouts reuse this one's objects, and a miss is preprocessed once.
export CCACHE_BASEDIR=$PWD CCACHE_DEPEND=1

build_dir=${BRAZE_BUILD_DIR:-build}
library_packages=(
  libcli11-dev libdlpack-dev libfmt-dev libsleef-dev libspdlog-dev libxxhash-dev libzip-dev libzstd-dev llvm-19-dev
  nlohmann-json3-dev zlib1g-dev libopenblas0-openmp catch2 librapidcheck-dev
)
component_packages=(libonnx-dev libprotobuf-dev libopenmpi-dev openmpi-bin)
build_packages=(ccache cmake g++ ninja-build pkgconf dataset-fashion-mnist libeigen3-dev "${library_packages[@]}"
  "${component_packages[@]}")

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

# Further options for CMake are in `cmake_options`.
cmake_options=()
configure() {
  install_packages "${build_packages[@]}"
  cmake -S . -B "$build_dir" -G Ninja --log-level=WARNING -DBUILD_TESTING=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$(command -v ccache)" -DBRAZE_WARNINGS_AS_ERRORS="${BRAZE_WARNINGS_AS_ERRORS:-OFF}" \
    "${cmake_options[@]}" >&2
}

# build [TARGET ...]
build() {
  configure
  cmake --build "$build_dir" --parallel "$(getconf _NPROCESSORS_ONLN)" --target "${@:-all}" >&2
}

# make_environment FOLDER PACKAGE ... makes a conda-forge environment in the build folder, unless it is there.
make_environment() {
  [[ -x $build_dir/$1/bin/python ]] && return
  command -v micromamba >/dev/null || { echo "Install micromamba, or see docs/development.md." >&2 && exit 1; }
  micromamba create -q -y -p "$(realpath -m "$build_dir/$1")" --override-channels -c conda-forge "${@:2}" >&2
}

# Sets `python` to one that has torch and numpy.
find_pytorch() {
  python=${BRAZE_PEER_PYTHON:-$build_dir/pytorch/bin/python}
  [[ -n ${BRAZE_PEER_PYTHON:-} ]] || make_environment pytorch python=3.13 pytorch-cpu=2.14.1 numpy pip
}

# Makes find_pytorch give the oldest PyTorch that Braze supports. conda-forge lacks it, and pip's is the build for CUDA.
use_oldest_pytorch() {
  make_environment pytorch-oldest python=3.12 numpy pip
  BRAZE_PEER_PYTHON=$build_dir/pytorch-oldest/bin/python
  python_build_dir=$build_dir-python-oldest
  find_pytorch
  pip_install "torch==$(sed -n 's/.*"torch>=\([0-9.]*\)".*/\1/p' pyproject.toml).0"
}

# Sets `jax_python` to one that has jax.
find_jax() {
  jax_python=${BRAZE_JAX_PYTHON:-$build_dir/jax/bin/python}
  [[ -n ${BRAZE_JAX_PYTHON:-} ]] || make_environment jax 'jaxlib=0.10.2=cpu*' jax=0.10.2
}

pip_install() { "$python" -m pip install -q --disable-pip-version-check --root-user-action=ignore "$@" >&2; }

# pip_braze install | wheel [OPTION ...] builds the Python package beside PyTorch, which gets what its tests need too.
pip_braze() {
  install_packages "${build_packages[@]}"
  find_pytorch
  pip_install -r tests/python/requirements.txt
  pip_install --no-deps openvino==2026.5.1 # which leaves out its telemetry
  # With the same compiler, and a build folder as deep as the other, ccache has its objects.
  PIP_ROOT_USER_ACTION=ignore "$python" -m pip "$@" -q --disable-pip-version-check --no-build-isolation \
    --check-build-dependencies . -Cbuild-dir="${python_build_dir:-$build_dir-python}" \
    -Ccmake.define.CMAKE_CXX_COMPILER="$(command -v "${CXX:-c++}")" \
    -Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER="$(command -v ccache)" \
    -Ccmake.define.BRAZE_WARNINGS_AS_ERRORS="${BRAZE_WARNINGS_AS_ERRORS:-OFF}" >&2
}
