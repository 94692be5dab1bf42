# What kills, outages and soak share. Each takes [FOLDER] [OPTION]...: the folder has the programs
# that it runs, and without one it builds them. The options go to its Python script.
# shellcheck shell=bash

# shellcheck source=.scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../.scripts/common.sh"

build_programs() {
    configure proof -DCMAKE_CXX_FLAGS=-O1 -DTIDEGATE_BUILD_TESTS=ON \
        "-DCMAKE_RUNTIME_OUTPUT_DIRECTORY=$builds/proof/programs"
    build proof "$@"
}

# prove SCRIPT "PROGRAM..." "SERVER..." [FOLDER] [OPTION]...
prove() {
    local script=$root/tests/proof/$1 folder=$builds/proof/programs programs servers
    read -ra programs <<<"$2"
    read -ra servers <<<"$3"
    shift 3
    if [[ ${1:--} == -* ]]; then
        need_to_build "${test_packages[@]}"
        locked proof build_programs "${programs[@]}"
    else
        folder=$1
        shift
    fi
    for program in "${programs[@]}"; do
        [[ -x $folder/$program ]] || die "$folder has no program $program"
    done
    PYTHONPATH=$root/tests/examples:$root/tests/kafka \
        exec "${servers[@]/#/"$root/.scripts/with_"}" python3 -B -u "$script" "$folder" "$@"
}
