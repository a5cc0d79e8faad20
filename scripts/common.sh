# shellcheck shell=bash
# Installing and building, for the other scripts. They source this file.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# shellcheck disable=SC2034 # the other scripts use these
{
  run_packages=(gcc g++ libc6-dev make autoconf automake pkg-config libglib2.0-dev libjson-c-dev
    libpq-dev libfcgi-dev libuv1-dev libssl-dev libcurl4-openssl-dev zlib1g-dev libre2-dev
    libmicrohttpd-dev libgnutls28-dev libwslay-dev libarchive-dev libjwt-dev postgresql nginx)
  test_packages=(libcriterion-dev python3-pytest python3-pytest-xdist python3-psycopg2
    python3-jwt python3-cryptography pgbouncer prometheus)
  lint_packages=(clang-format clang-tidy shellcheck flake8 mypy)
}

# Some packages are one of several that would do.
is_installed() {
  case $1 in
    postgresql) compgen -G '/usr/lib/postgresql/*/bin/initdb' || command -v initdb ;;
    nginx) PATH=$PATH:/usr/sbin command -v nginx ;;
    pkg-config) command -v pkg-config ;;
    libcurl4-openssl-dev) pkg-config --exists libcurl ;;
    *) [[ $(dpkg-query -W -f '${db:Status-Status}' "$1") == installed* ]] ;;
  esac &>/dev/null
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

install_missing() {
  local package missing=()
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so these are taken to be installed: $*" >&2
    return
  fi
  for package; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  echo "Installing ${missing[*]}" >&2
  if ! as_root true; then
    echo "That takes root. Have this run, then try again: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  # One unreachable source need not stop the install.
  as_root apt-get -qq update >&2 || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 \
    install --no-install-recommends --no-remove "${missing[@]}" >&2

  # Debian starts a server when it is installed, but allocd runs its own.
  for package in "${missing[@]}"; do
    if [[ -d /run/systemd/system && $package =~ ^(nginx|postgresql|pgbouncer|prometheus)$ ]]; then
      as_root systemctl disable --now "$package"
    fi
  done
}

# configure_in DIRECTORY [OPTION]: does nothing if it is configured, with that option.
configure_in() (
  [[ -x $root/configure ]] || autoreconf --install "$root"
  mkdir -p "$root/$1"
  cd "$root/$1" || exit
  if [[ ! -f Makefile || $(./config.status --config) != *"${2:-}"* ]]; then
    # By a relative path, since make cannot bear a space in the clone's.
    "$(realpath --relative-to=. "$root")/configure" --quiet "${@:2}"
  fi
) >&2

# make_in DIRECTORY [TARGET...]
make_in() {
  make --silent --no-print-directory -j"$(nproc)" -C "$root/$1" "${@:2}" >&2
}
