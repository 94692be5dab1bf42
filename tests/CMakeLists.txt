# Finds the tests. A folder with a CMakeLists.txt describes itself; in any other, the *_test.cpp
# files make one Catch2 program, FOLDER_tests.

set(TIDEGATE_TEST_FLAGS "" CACHE STRING "Compiler flags for all but the engine of flows")
option(TIDEGATE_CHECK_INCLUDES "Also prove that inner headers and the docs include all they use" OFF)
set(TIDEGATE_SKIP_TESTS "" CACHE STRING "Folders of tests/ to leave out")
option(TIDEGATE_END_TO_END "Run the examples, and the tests that need MinIO" ON)
set(TIDEGATE_MISUSE_COMPILERS "GCC;CLANG" CACHE STRING "Whose errors tests/misuse checks")

find_package(Catch2 REQUIRED)
find_program(TIDEGATE_GCC NAMES g++-12 g++ REQUIRED)
find_program(TIDEGATE_CLANG NAMES clang++-16 clang++ REQUIRED)

# Catch2 3 and Debian's Catch2 2 ship main() compiled. Other builds of Catch2 2 do not.
if(TARGET Catch2::Catch2WithMain AND NOT TIDEGATE_OTHER_STDLIB)
    set(catch_main Catch2::Catch2WithMain)
else()
    file(CONFIGURE OUTPUT main.cpp
        CONTENT "#define CATCH_CONFIG_MAIN\n#include <new>\n#include <catch2/catch.hpp>")
    add_library(catch_main STATIC "${CMAKE_CURRENT_BINARY_DIR}/main.cpp")
    target_link_libraries(catch_main PUBLIC Catch2::Catch2)
    set(catch_main catch_main)
endif()

include(precompiled.cmake)

# What every Catch2 program shares: main(), the include root and one precompiled header.
add_library(test_support INTERFACE)
target_include_directories(test_support INTERFACE .)
target_compile_definitions(test_support INTERFACE TIDEGATE_TEST_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(test_support INTERFACE tidegate_dev ${catch_main})
target_compile_options(test_support INTERFACE ${TIDEGATE_TEST_FLAGS})
tidegate_precompile(test_headers support/catch.hpp ${common_headers})
target_link_libraries(test_headers PRIVATE test_support)

# The examples are built here to be tested, so they are built the cheap way too.
tidegate_precompile(example_headers ${common_headers})
get_directory_property(examples DIRECTORY ../examples BUILDSYSTEM_TARGETS)
target_compile_options(example_headers PRIVATE ${TIDEGATE_TEST_FLAGS})
foreach(example IN LISTS examples)
    tidegate_reuse_headers(${example} example_headers)
    target_compile_options(${example} PRIVATE ${TIDEGATE_TEST_FLAGS})
endforeach()
if(NOT CMAKE_EXPORT_COMPILE_COMMANDS)
    set_target_properties(${examples} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
endif()

if(NOT TIDEGATE_END_TO_END)
    set_target_properties(${examples} PROPERTIES EXCLUDE_FROM_ALL ON)
elseif(kafka IN_LIST TIDEGATE_SKIP_TESTS)  # nothing else runs these
    set_target_properties(kafka_counts ordered_consumer PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

# tidegate_add_check(NAME COMMAND...): a test that passes if COMMAND exits 0 in good time.
function(tidegate_add_check name)
    add_test(NAME "${name}" COMMAND ${ARGN})
    set_tests_properties("${name}" PROPERTIES TIMEOUT 300)
endfunction()

# tidegate_add_minio_check(NAME [--tls] COMMAND...): the same, with a private MinIO to talk to.
# COMMAND may start with the name of a target.
function(tidegate_add_minio_check name)
    if(NOT TIDEGATE_END_TO_END)
        return()
    endif()
    set(command ${ARGN})
    if(ARGV1 STREQUAL "--tls")
        list(POP_FRONT command tls)
    endif()
    list(POP_FRONT command program)
    if(TARGET "${program}")
        set(program "$<TARGET_FILE:${program}>")
    endif()
    tidegate_add_check("${name}"
        "${PROJECT_SOURCE_DIR}/.scripts/with_minio" ${tls} "${program}" ${command})
    set_tests_properties("${name}" PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# tidegate_add_test_program(NAME SOURCE...): the Catch2 program NAME_tests.
function(tidegate_add_test_program name)
    add_executable(${name}_tests ${ARGN})
    target_link_libraries(${name}_tests PRIVATE test_support)
    tidegate_reuse_headers(${name}_tests test_headers)
    if(NOT CMAKE_EXPORT_COMPILE_COMMANDS)  # tools need a command for each file
        set_target_properties(${name}_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
    endif()
endfunction()

# tidegate_add_test(NAME SOURCE...): that program, run as the test NAME.
function(tidegate_add_test name)
    tidegate_add_test_program(${name} ${ARGN})
    # With durations, the output of a run that hangs shows how far it came.
    tidegate_add_check(${name} ${name}_tests --durations yes)
endfunction()

file(GLOB markers RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS
    */CMakeLists.txt */*_test.cpp)
list(TRANSFORM markers REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
list(REMOVE_ITEM folders ${TIDEGATE_SKIP_TESTS})
foreach(folder IN LISTS folders)
    if("${folder}/CMakeLists.txt" IN_LIST markers)
        add_subdirectory(${folder})
    else()
        file(GLOB sources ${folder}/*_test.cpp)
        tidegate_add_test(${folder} ${sources})
    endif()
endforeach()
