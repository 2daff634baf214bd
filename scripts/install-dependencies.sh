#!/bin/sh
# Installs what the tests, lint and benchmarks need and this Debian machine lacks.
# Exits non-zero if it could not; the tests that need a missing tool then skip.
# With --second-kernel it fetches only the Linux 6.12 that the benchmarks also boot.
set -eu
cd "$(dirname "$0")/.."

HOST_PACKAGES="binutils busybox chromium clang clang-format clang-tidy cmake cpio dash
debian-installer-12-netboot-arm64 flang-19 g++ gcc-aarch64-linux-gnu gfortran
gfortran-aarch64-linux-gnu libc6-dev-arm64-cross libclang-rt-dev libmpich-dev libomp-dev
libopenmpi-dev libpapi-dev libpfm4-dev locales mpich openmpi-bin pkg-config python3-venv
qemu-system-arm shellcheck"
GUEST_PACKAGES="busybox-static libpapi-dev libpapi7.0 libpfm4"
GUEST=$PWD/build/arm64

install_host_packages() {
    missing=
    for package in $HOST_PACKAGES; do
        dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    sudo=
    [ "$(id -u)" = 0 ] || sudo=sudo
    echo "Installing Debian packages${sudo:+ through sudo}:$missing" >&2
    $sudo apt-get -qq update || return
    # shellcheck disable=SC2086
    ! apt_install $missing || return 0
    # One at a time, so that a package this release lacks costs only its own tests.
    for package in $missing; do
        apt_install "$package" || status=1
    done
}

apt_install() {
    $sudo env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends "$@" >/dev/null
}

# With private state, so that the host's apt never learns of arm64.
guest_apt() {
    apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64 \
        -oAPT::Sandbox::User="$(id -un)" -oDir::State::Lists="$GUEST.apt/lists" \
        -oDir::State::status=/dev/null -oDir::Cache="$GUEST.apt/cache" "$@"
}

# usage: unpack_guest_packages FOLDER PACKAGE...
unpack_guest_packages() {
    folder=$1
    shift
    [ ! -d "$folder" ] || return 0
    echo "Downloading arm64 packages for the emulator: $*" >&2
    mkdir -p "$GUEST.apt/lists/partial" "$GUEST.apt/cache" && cd "$GUEST.apt" || return
    # A third-party source without arm64 fails the update, but not the download.
    guest_apt update || true
    guest_apt download "$@" || return
    for archive in ./*.deb; do
        dpkg -x "$archive" root || return
    done
    mv root "$folder" && rm -rf "$GUEST.apt"
}

if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so these cannot be installed: $HOST_PACKAGES" >&2
    exit 1
fi
if [ "${1-}" = --second-kernel ]; then
    # The name of the image changes with each update, so take what the metapackage depends on.
    unpack_guest_packages "$GUEST-linux-6.12" \
        '?and(?name(^linux-image-6\.12\.),?reverse-depends(?exact-name(linux-image-6.12-arm64)))'
    exit
fi
status=0
install_host_packages || status=1
# shellcheck disable=SC2086
unpack_guest_packages "$GUEST" $GUEST_PACKAGES || status=1
exit $status
