# The ways by which tidegate leaves the checkout, each ending in a scratch folder.
# shellcheck shell=bash

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$here/../..
cmake=${CMAKE:-cmake}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# With these, a search for either package is an error, even where it is installed.
without_dev_packages=(--no-warn-unused-cli
    -DCMAKE_DISABLE_FIND_PACKAGE_Catch2=ON -DCMAKE_DISABLE_FIND_PACKAGE_benchmark=ON)

# A repository of the files as they are now, committed or not, whatever the user's git settings.
make_repository() {
    export GIT_CONFIG_GLOBAL=/dev/null
    unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
    git init -q -b main "$scratch/repository"
    cp -R "$root/CMakeLists.txt" "$root/include" "$scratch/repository"
    git -C "$scratch/repository" add .
    git -C "$scratch/repository" -c user.name=test -c user.email=test@example.invalid \
        commit -q -m "Add tidegate"
}

# install_from_archive SOURCE PREFIX: CPack installs elsewhere, so a path written into a file shows.
install_from_archive() {
    "$cmake" -S "$1" -B "$scratch/packing" "${without_dev_packages[@]}"
    "$cmake" --build "$scratch/packing" --target package
    mkdir "$2"
    tar -xzf "$scratch"/packing/tidegate-*.tar.gz -C "$2" --strip-components=1
    rm -rf "$scratch/packing"
}

# install_from_git URL PREFIX
install_from_git() {
    git clone -q "$1" "$scratch/clone"
    "$cmake" -S "$scratch/clone" -B "$scratch/clone/build" "${without_dev_packages[@]}"
    "$cmake" --install "$scratch/clone/build" --prefix "$2" >/dev/null
    rm -rf "$scratch/clone"
}
