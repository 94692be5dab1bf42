# Asks an installed tidegate for the components `wanted`, and writes down what it offers.
cmake_minimum_required(VERSION 3.20)
project(offers LANGUAGES CXX)

find_package(tidegate 0.1 REQUIRED COMPONENTS ${wanted})

get_directory_property(targets IMPORTED_TARGETS)
list(FILTER targets INCLUDE REGEX "^tidegate::")
list(TRANSFORM targets REPLACE "^tidegate::" "")
list(SORT targets)
get_target_property(folders tidegate::tidegate INTERFACE_INCLUDE_DIRECTORIES)
file(WRITE "${PROJECT_BINARY_DIR}/offered" "${targets} ${folders}")
