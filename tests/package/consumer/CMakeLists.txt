# A user's project. It sets no flag of its own, not even the language standard.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES CXX)

if(route STREQUAL "find_package")
    find_package(tidegate 0.1 REQUIRED)
elseif(route STREQUAL "fetch_content")
    include(FetchContent)
    FetchContent_Declare(tidegate GIT_REPOSITORY "${location}" GIT_TAG main)
    FetchContent_MakeAvailable(tidegate)
else()
    add_subdirectory("${location}" tidegate)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE tidegate::tidegate)
