# The examples in the folder `examples`, with the tidegate at the git URL `location`.
cmake_minimum_required(VERSION 3.20)
project(fetched_examples LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(tidegate GIT_REPOSITORY "${location}" GIT_TAG main)
FetchContent_MakeAvailable(tidegate)
add_subdirectory("${examples}" examples)
