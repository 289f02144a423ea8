# shellcheck shell=bash
# What the scripts share: finding or installing what they need, and building. Source it.

set -euo pipefail
unset CDPATH
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cd "$root"

say() { printf '==> %s\n' "$*" >&2; }
die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

# Lists of Debian package names.
missing=() # the work cannot be done without these
wanted=()  # these only make it faster or more convenient

need_command() { has "$1" || missing+=("$2"); }

# Installs packages with apt, saying so first. Fails, with the reason, where that cannot be done.
apt_install() {
  local as_root=()
  if [[ ${DLPAR_NO_INSTALL:-} ]]; then
    say "Not installing $*: DLPAR_NO_INSTALL is set"
    return 1
  elif ! has apt-get; then
    say "Not installing $*: this system has no apt-get"
    return 1
  elif ((EUID != 0)); then
    # sudo may ask for a password only if somebody is there to type it.
    if has sudo && { [[ -t 0 ]] || sudo -n true 2>/dev/null; }; then
      as_root=(sudo)
    else
      say "Not installing $*: that needs root"
      return 1
    fi
  fi
  say "Installing with apt-get: $*"
  local apt=(${as_root[@]+"${as_root[@]}"} env DEBIAN_FRONTEND=noninteractive apt-get -qq
    -o Acquire::Retries=1 -o Acquire::http::Timeout=20 -o DPkg::Lock::Timeout=120)
  "${apt[@]}" update >&2 || say "The package lists could not be updated; trying the old ones"
  local package available=()
  for package; do
    if apt-cache show "$package" >/dev/null 2>&1; then
      available+=("$package")
    else
      say "apt has no package $package"
    fi
  done
  ((${#available[@]})) && "${apt[@]}" install -y --no-install-recommends "${available[@]}" >/dev/null
}

# probe WITH_TESTS: asks CMake, so that libraries are found wherever the build would find them.
# Prints the packages that are missing, or fails with CMake's words.
probe() {
  local folder status=0
  folder=$(mktemp -d)
  cmake -S cmake/probe -B "$folder" "-DWITH_TESTS=$1" >"$folder/log" 2>&1 || status=1
  if ((status == 0)); then cat "$folder/missing"; else cat "$folder/log"; fi
  rm -rf "$folder"
  return $status
}

find_missing_libraries() {
  local answer package
  if has ninja; then export CMAKE_GENERATOR=Ninja; fi
  until answer=$(probe "$1"); do
    # Ubuntu 22.04's own g++ is too old, but it offers g++-12.
    if [[ $answer == *"lacks parts"* && ! ${CXX:-} ]] && { has g++-12 || apt_install g++-12; }; then
      export CXX=g++-12
      continue
    fi
    printf '%s\n' "$answer" >&2
    die "CMake 3.21 or later and a C++20 compiler such as g++ 12 are needed"
  done
  for package in $answer; do missing+=("$package"); done
}

# find_missing WITH_TESTS
find_missing() {
  missing=()
  need_command cmake cmake
  has "${CXX:-c++}" || has g++ || has clang++ || missing+=(g++)
  has ninja || has make || missing+=(ninja-build)
  [[ $1 == OFF ]] || need_command git git
  if ((${#missing[@]} == 0)); then
    find_missing_libraries "$1"
    return
  fi
  # Without the tools, all that can be done is to look in the usual places.
  local entry
  for entry in eigen3/Eigen/Core:libeigen3-dev zlib.h:zlib1g-dev zip.h:libzip-dev \
    nlohmann/json.hpp:nlohmann-json3-dev CLI/CLI.hpp:libcli11-dev doctest/doctest.h:doctest-dev \
    jpeglib.h:libjpeg-dev png.h:libpng-dev pcre2.h:libpcre2-dev \
    protozero/pbf_writer.hpp:libprotozero-dev; do
    [[ $entry =~ ^(doctest|jpeg|png|pcre2|protozero) && $1 == OFF ]] && continue
    [[ -e /usr/include/${entry%:*} || -e /usr/local/include/${entry%:*} ]] || missing+=("${entry#*:}")
  done
  [[ $1 == OFF ]] || has mpiexec || missing+=(libopenmpi-dev openmpi-bin)
}

# ensure_dependencies WITH_TESTS
ensure_dependencies() {
  find_missing "$1"
  if ((${#missing[@]})); then
    has ninja || [[ " ${missing[*]} " == *" ninja-build "* ]] || wanted+=(ninja-build)
    has ccache || wanted+=(ccache)
  fi
  ((${#missing[@]} + ${#wanted[@]})) || return 0
  apt_install ${missing[@]+"${missing[@]}"} ${wanted[@]+"${wanted[@]}"} || true
  ((${#missing[@]})) || return 0
  find_missing "$1"
  ((${#missing[@]} == 0)) ||
    die "missing, by their Debian names: ${missing[*]}." \
      "Install them, or add where they are to CMAKE_PREFIX_PATH."
}

# A compiler needs up to 1.5 GB for one of our files.
job_count() {
  local jobs kilobytes limit
  jobs=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
  kilobytes=$(sed -n 's/^MemAvailable: *\([0-9]*\).*/\1/p' /proc/meminfo 2>/dev/null || true)
  limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null || true)
  if [[ $limit =~ ^[0-9]+$ && $kilobytes ]] && ((limit / 1024 < kilobytes)); then
    kilobytes=$((limit / 1024))
  fi
  if [[ $kilobytes ]] && ((kilobytes / 1500000 < jobs)); then jobs=$((kilobytes / 1500000)); fi
  echo $((jobs < 1 ? 1 : jobs))
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
  local folder=$1
  shift
  if has ninja; then export CMAKE_GENERATOR=Ninja; fi # An existing folder keeps its own.
  cmake -S . -B "$folder" --log-level=WARNING "$@" >&2
}

# compile FOLDER [TARGET...]
compile() {
  local folder=$1
  shift
  cmake --build "$folder" --parallel "$(job_count)" ${1+--target "$@"} >&2
}
