# The header-only library, its install rules, and the switches for working on it.
cmake_minimum_required(VERSION 3.20)
project(tidegate VERSION 0.1.0 LANGUAGES CXX
    DESCRIPTION "Concurrent asynchronous work that keeps its order: by thread, key and epoch")

option(TIDEGATE_BUILD_TESTS "Build the tests, and the examples that they run" OFF)
option(TIDEGATE_BUILD_EXAMPLES "Build the examples" OFF)
option(TIDEGATE_BUILD_BENCH "Build the benchmarks" OFF)
option(TIDEGATE_WERROR "Treat warnings in tests, examples and benchmarks as errors" ON)
option(TIDEGATE_OTHER_STDLIB "In those programs, link no library that has std types in its ABI" OFF)
set(TIDEGATE_SANITIZE "" CACHE STRING "Sanitizers for those programs: thread, or address,undefined")

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
find_package(Threads REQUIRED)

# The library

add_library(tidegate INTERFACE)
add_library(tidegate::tidegate ALIAS tidegate)
target_compile_features(tidegate INTERFACE cxx_std_20)
target_link_libraries(tidegate INTERFACE Threads::Threads)
target_include_directories(tidegate INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

# The optional targets, each defined where its packages are found. The script is installed too, so
# that a consumer finds its own packages.

file(CONFIGURE OUTPUT tidegate-adapters.cmake @ONLY CONTENT [[
# In a function, so that the searches leave the caller's variables alone.
function(tidegate_find_adapters)
    # Within tidegate's own project, the targets are also for a parent that did add_subdirectory.
    macro(tidegate_add_adapter name)
        if(TARGET tidegate)
            add_library(tidegate_${name} INTERFACE)
            add_library(tidegate::${name} ALIAS tidegate_${name})
            set(adapter tidegate_${name})
        else()
            add_library(tidegate::${name} INTERFACE IMPORTED)
            set(adapter tidegate::${name})
        endif()
        target_link_libraries(${adapter} INTERFACE tidegate::tidegate ${ARGN})
    endmacro()

    # The request queue includes Boost.Lockfree, and the stored formats xxHash.
    find_path(TIDEGATE_BOOST_INCLUDE_DIR boost/lockfree/spsc_queue.hpp HINTS ${Boost_INCLUDE_DIRS})
    find_path(TIDEGATE_XXHASH_INCLUDE_DIR xxhash.h)
    foreach(folder IN ITEMS "${TIDEGATE_BOOST_INCLUDE_DIR}" "${TIDEGATE_XXHASH_INCLUDE_DIR}")
        if(folder AND TARGET tidegate)
            target_include_directories(tidegate SYSTEM INTERFACE $<BUILD_INTERFACE:${folder}>)
        elseif(folder)
            target_include_directories(tidegate::tidegate SYSTEM INTERFACE ${folder})
        endif()
    endforeach()

    # The engine of flows, compiled once for the programs that link it, with the consumer's flags.
    if(TARGET tidegate)
        set(headers "${PROJECT_SOURCE_DIR}/include")
    else()
        get_target_property(headers tidegate::tidegate INTERFACE_INCLUDE_DIRECTORIES)
        list(GET headers 0 headers)
    endif()
    if(NOT TARGET tidegate_compiled)
        add_library(tidegate_compiled STATIC EXCLUDE_FROM_ALL "${headers}/tidegate/flow/engine.cpp")
        add_library(tidegate::compiled ALIAS tidegate_compiled)
        target_link_libraries(tidegate_compiled PUBLIC tidegate::tidegate)
        target_compile_definitions(tidegate_compiled PUBLIC TIDEGATE_SEPARATE_COMPILATION)
        set_target_properties(tidegate_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON)
    endif()

    if(NOT TARGET tidegate::s3)
        find_package(CURL 7.84 QUIET)
        find_package(OpenSSL 3 QUIET COMPONENTS Crypto)
        find_package(pugixml 1.11 CONFIG QUIET)
        find_path(INIH_INCLUDE_DIR ini.h)
        find_library(INIH_LIBRARY inih)
        if(INIH_INCLUDE_DIR)  # Only Debian's build can be told to take a line as long as a token.
            file(STRINGS "${INIH_INCLUDE_DIR}/ini.h" long_lines REGEX "ini_max_line")
        endif()
        if(CURL_FOUND AND OpenSSL_FOUND AND pugixml_FOUND AND INIH_LIBRARY AND long_lines)
            tidegate_add_adapter(s3 CURL::libcurl OpenSSL::Crypto pugixml::pugixml ${INIH_LIBRARY})
            target_include_directories(${adapter} SYSTEM INTERFACE ${INIH_INCLUDE_DIR})
        endif()
    endif()

    if(NOT TARGET tidegate::s5cmd)
        find_package(nlohmann_json 3 CONFIG QUIET)
        if(nlohmann_json_FOUND)
            tidegate_add_adapter(s5cmd nlohmann_json::nlohmann_json)
        endif()
    endif()

    macro(tidegate_adapt_library name header library)
        find_path(TIDEGATE_${name}_INCLUDE_DIR ${header})
        find_library(TIDEGATE_${name}_LIBRARY ${library})
        if(TIDEGATE_${name}_INCLUDE_DIR AND TIDEGATE_${name}_LIBRARY AND NOT TARGET tidegate::${name})
            tidegate_add_adapter(${name} ${TIDEGATE_${name}_LIBRARY})
            target_include_directories(${adapter} SYSTEM INTERFACE ${TIDEGATE_${name}_INCLUDE_DIR})
        endif()
    endmacro()
    tidegate_adapt_library(rocksdb rocksdb/db.h rocksdb)
    tidegate_adapt_library(redis hiredis/hiredis.h hiredis)
    tidegate_adapt_library(kafka librdkafka/rdkafka.h rdkafka)
endfunction()

tidegate_find_adapters()
]])
include("${PROJECT_BINARY_DIR}/tidegate-adapters.cmake")

# Installing. No installed file names the prefix, so the tree can be moved.

file(CONFIGURE OUTPUT tidegate-config.cmake @ONLY CONTENT [[
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/tidegate-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/tidegate-adapters.cmake")
foreach(tidegate_component IN LISTS tidegate_FIND_COMPONENTS)
    if(TARGET tidegate::${tidegate_component})
        set(tidegate_${tidegate_component}_FOUND TRUE)
    elseif(tidegate_FIND_REQUIRED_${tidegate_component})
        set(tidegate_FOUND FALSE)
        set(tidegate_NOT_FOUND_MESSAGE "There is no tidegate::${tidegate_component}. s3 needs \
libcurl, OpenSSL 3, pugixml and Debian's inih; s5cmd needs nlohmann-json; rocksdb needs RocksDB; \
redis needs hiredis; kafka needs librdkafka.")
    endif()
endforeach()
]])
write_basic_package_version_file(tidegate-config-version.cmake
    COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)

file(RELATIVE_PATH pc_to_include
    "${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
file(CONFIGURE OUTPUT tidegate.pc @ONLY CONTENT [[
includedir=${pcfiledir}/@pc_to_include@

Name: tidegate
Description: @PROJECT_DESCRIPTION@ (needs C++20 or later)
Version: @PROJECT_VERSION@
Cflags: -I${includedir} -pthread
Libs: -pthread
]])

install(DIRECTORY include/ TYPE INCLUDE)
install(TARGETS tidegate EXPORT tidegate-targets)
install(EXPORT tidegate-targets NAMESPACE tidegate::
    DESTINATION "${CMAKE_INSTALL_DATADIR}/cmake/tidegate")
install(FILES
    "${PROJECT_BINARY_DIR}/tidegate-adapters.cmake"
    "${PROJECT_BINARY_DIR}/tidegate-config.cmake"
    "${PROJECT_BINARY_DIR}/tidegate-config-version.cmake"
    DESTINATION "${CMAKE_INSTALL_DATADIR}/cmake/tidegate")
install(FILES "${PROJECT_BINARY_DIR}/tidegate.pc" DESTINATION "${CMAKE_INSTALL_DATADIR}/pkgconfig")

# `cpack` packs the installed tree as tidegate-VERSION.tar.gz. A parent has its own CPack.
if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
    set(CPACK_GENERATOR TGZ)
    set(CPACK_PACKAGE_FILE_NAME tidegate-${PROJECT_VERSION})
    set(CPACK_SOURCE_IGNORE_FILES "/[.](build|cache|git)/")
    include(CPack)
endif()

if(NOT (TIDEGATE_BUILD_TESTS OR TIDEGATE_BUILD_EXAMPLES OR TIDEGATE_BUILD_BENCH))
    return()
endif()

# Our own programs link tidegate_dev, so that its flags never reach a consumer.

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(tidegate_warnings -Wall -Wextra -Wpedantic -Wconversion)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22)
    list(APPEND tidegate_warnings -Wno-c2y-extensions)  # Catch2's macros use __COUNTER__
endif()
if(TIDEGATE_WERROR)
    list(APPEND tidegate_warnings -Werror)
endif()

add_library(tidegate_dev INTERFACE)
target_link_libraries(tidegate_dev INTERFACE tidegate::tidegate)
target_compile_options(tidegate_dev INTERFACE ${tidegate_warnings})
if(TIDEGATE_SANITIZE)
    target_compile_definitions(tidegate_dev INTERFACE _GLIBCXX_ASSERTIONS)
    target_compile_options(tidegate_dev INTERFACE
        -fsanitize=${TIDEGATE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
    target_link_options(tidegate_dev INTERFACE -fsanitize=${TIDEGATE_SANITIZE})
endif()

foreach(flags COMPILE_OPTIONS COMPILE_DEFINITIONS)
    get_target_property(ours tidegate_dev INTERFACE_${flags})
    if(ours)
        set_property(TARGET tidegate_compiled APPEND PROPERTY ${flags} ${ours})
    endif()
endforeach()
set_target_properties(tidegate_compiled PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_link_libraries(tidegate_dev INTERFACE tidegate::compiled)

if(TIDEGATE_BUILD_EXAMPLES OR TIDEGATE_BUILD_TESTS)
    add_subdirectory(examples)
endif()
if(TIDEGATE_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
if(TIDEGATE_BUILD_BENCH)
    add_subdirectory(bench)
endif()
