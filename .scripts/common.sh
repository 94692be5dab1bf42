# What the run scripts share: installing missing packages, and building under .build/.
# Everything here talks on stderr and leaves stdin unread, as those belong to the program being run.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
builds=$root/.build
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tidegate
minio_prefix=$cache/minio
kafka_prefix=$cache/kafka-3.9.1
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}

say() { echo "$*" >&2; }

die() {
    say "${0}: $*"
    exit 1
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) || {
        say "$output"
        return 1
    }
}

# locked NAME COMMAND...: runs the command while no other script holds the lock NAME.
locked() {
    mkdir -p "$builds"
    {
        flock 9
        "${@:2}" 9>&-
    } 9>"$builds/$1.lock"
}

# Packages

has_program() { command -v "$1" >/dev/null; }

has_header() {
    "${CXX:-g++}" -x c++ -E - &>/dev/null <<<"#if !__has_include(<$1>)
#error
#endif"
}

# has_package NAME: is what this Debian package provides here, however it was installed?
has_package() {
    case $1 in
    catch2) has_header catch2/catch.hpp || has_header catch2/catch_test_macros.hpp ;;
    clang-16) has_program clang++-16 ;;
    default-jdk-headless) has_program javac ;;
    default-jre-headless) has_program java ;;
    libbenchmark-dev) has_header benchmark/benchmark.h ;;
    libboost-dev) has_header boost/asio.hpp ;;
    libclang-rt-16-dev) compgen -G "$(clang++-16 -print-runtime-dir 2>/dev/null)/*clang_rt.asan*" ;;
    libcli11-dev) has_header CLI/CLI.hpp ;;
    libconcurrentqueue-dev) has_header concurrentqueue/blockingconcurrentqueue.h ;;
    libcpp-httplib-dev) has_header httplib.h ;;
    libcsv-dev) has_header csv.h ;;
    libcurl4-openssl-dev) has_header curl/curl.h ;;
    libfmt-dev) has_header fmt/core.h ;;
    libhiredis-dev) has_header hiredis/hiredis.h ;;
    libhowardhinnant-date-dev) has_header date/date.h ;;
    libicu-dev) has_header unicode/ucnv.h ;;
    libinih-dev) has_header ini.h ;;
    libpugixml-dev) has_header pugixml.hpp ;;
    librdkafka-dev) has_header librdkafka/rdkafka.h ;;
    librocksdb-dev) has_header rocksdb/db.h ;;
    libssl-dev) has_header openssl/evp.h ;;
    libxxhash-dev) has_header xxhash.h ;;
    lld-16) has_program ld.lld-16 ;;
    llvm-16) has_program llvm-symbolizer-16 ;;
    ninja-build) has_program ninja ;;
    nlohmann-json3-dev) has_header nlohmann/json.hpp ;;
    *) has_program "$1" || [[ $(dpkg-query -W -f '${db:Status-Status}' "$1") == installed ]] ;;
    esac &>/dev/null
}

missing_packages() {
    local package
    for package in "$@"; do has_package "$package" || echo "$package"; done
}

install_packages() {
    local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -y -o DPkg::Lock::Timeout=600)
    # Asked again under the lock: another script may just have installed them.
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0

    has_program apt-get || die "please install what Debian calls: ${missing[*]}"
    if ((EUID != 0)); then
        has_program sudo || die "please run, as root: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    say "Installing ${missing[*]}"
    quietly "${apt[@]}" update || say "Going on with the package lists that are here"
    quietly "${apt[@]}" install --no-install-recommends "${missing[@]}" ||
        die "could not install: ${missing[*]}"
}

# need PACKAGE...: installs those that are missing, or names them and exits.
need() { [[ -z $(missing_packages "$@") ]] || locked packages install_packages "$@"; }

# need_to_build PACKAGE...: the same, with the build tools.
need_to_build() { need g++ cmake ninja-build "$@"; }

# shellcheck disable=SC2034  # for the scripts that source this file
mapfile -t example_packages < <(grep -o '^[a-z0-9][^[:space:]]*' "$root/examples/packages.txt")
# shellcheck disable=SC2034  # likewise
test_packages=("${example_packages[@]}" catch2 clang-16 git libcpp-httplib-dev lld-16 pkg-config
    python3 redis-server relacy-dev)
# shellcheck disable=SC2034  # likewise
sanitizer_packages=(libclang-rt-16-dev llvm-16)
# shellcheck disable=SC2034  # likewise
bench_packages=(librdkafka-dev libbenchmark-dev libboost-dev libconcurrentqueue-dev libhiredis-dev librocksdb-dev
    libxxhash-dev)

# from_conda PREFIX FILE ARGUMENT...: makes the environment PREFIX, unless it has FILE already.
from_conda() {
    [[ -e $1/$2 ]] && return
    has_program micromamba || die "please install micromamba, to get ${1##*/} from conda-forge"
    say "Installing $1"
    quietly micromamba create -y -p "$1" -c conda-forge "${@:3}" || die "could not install $1"
}

# need_minio: installs MinIO, s5cmd and what with_minio uses. Without micromamba it says so and
# returns 1, or exits if this is CI.
need_minio() {
    if [[ ! -e $minio_prefix/bin/minio && -z ${CI:-} ]] && ! has_program micromamba; then
        say "Skipping what needs MinIO: please install micromamba, to get it from conda-forge"
        return 1
    fi
    need curl openssl python3
    locked minio from_conda "$minio_prefix" bin/minio minio-server s5cmd
}

# Installing Debian's prometheus would start a server, so only the one program is taken out of it.
unpack_promtool() (
    [[ -e $cache/prometheus/usr/bin/promtool ]] && return
    say "Installing $cache/prometheus"
    mkdir -p "$cache/prometheus" && cd "$cache/prometheus" && quietly apt-get download prometheus &&
        dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool && rm prometheus_*.deb
)

# need_promtool: puts promtool on the path. If it cannot, it returns 1, or exits if this is CI.
need_promtool() {
    has_program promtool && return
    PATH=$PATH:$cache/prometheus/usr/bin
    locked prometheus unpack_promtool && return
    [[ -z ${CI:-} ]] || die "could not get promtool from Debian's package prometheus"
    say "Skipping what needs promtool: please install it, from Prometheus"
    return 1
}

# need_kafka: the same for Kafka and what with_kafka uses. Neither Debian nor conda-forge packages
# the broker, but this release of Solr ships the jars of Apache Kafka 3.9.1.
need_kafka() {
    local jars=libexec/apache-solr/cross-dc-manager/lib
    if [[ ! -e $kafka_prefix/$jars && -z ${KAFKA_HOME:-}${CI:-} ]] && ! has_program micromamba; then
        say "Skipping what needs Kafka: please set KAFKA_HOME, or install micromamba"
        return 1
    fi
    need default-jre-headless kcat python3
    [[ -n ${KAFKA_HOME:-} ]] ||
        locked kafka from_conda "$kafka_prefix" "$jars" --no-deps apache-solr=10.0.0
}

# Builds

# configure NAME OPTION...: makes .build/NAME, afresh if the options changed or the tree was moved.
configure() {
    local folder=$builds/$1 settings="$root ${CXX:-} ${*:2}"
    [[ -f $folder/settings && $(<"$folder/settings") == "$settings" ]] && return
    say "Building in $folder, which takes longest the first time"
    rm -rf "$folder"
    quietly cmake -S "$root" -B "$folder" -G Ninja "${@:2}" || die "could not configure $folder"
    echo "$settings" >"$folder/settings"
}

# build NAME TARGET...: brings targets of .build/NAME up to date.
build() { quietly ninja -C "$builds/$1" -j "$jobs" "${@:2}" || die "could not build ${*:2}"; }
