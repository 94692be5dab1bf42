# Precompiled headers, which keep the builds short. The lint uses none, and so finds a missing
# #include.

set(standard_headers <algorithm> <atomic> <chrono> <condition_variable> <coroutine> <deque>
    <filesystem> <functional> <list> <map> <memory> <mutex> <optional> <random> <sstream>
    <ranges> <set> <span> <stop_token> <thread> <unordered_map> <variant>)
file(GLOB parts RELATIVE "${PROJECT_SOURCE_DIR}/include" CONFIGURE_DEPENDS
    "${PROJECT_SOURCE_DIR}/include/tidegate/*.hpp")
list(TRANSFORM parts REPLACE ".+" "<\\0>")
set(common_headers ${standard_headers} ${parts})
file(CONFIGURE OUTPUT empty.cpp CONTENT "")

# tidegate_precompile(NAME HEADER...): the target NAME, whose precompiled header others can reuse.
function(tidegate_precompile name)
    add_library(${name} STATIC EXCLUDE_FROM_ALL "${PROJECT_BINARY_DIR}/tests/empty.cpp")
    target_link_libraries(${name} PRIVATE tidegate_dev)
    target_precompile_headers(${name} PRIVATE ${ARGN})
endfunction()

# Clang can also generate the code of a precompiled header once, and not again in each program.
if(TIDEGATE_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang AND NOT TIDEGATE_CHECK_INCLUDES)
    tidegate_precompile(whole_library ${common_headers})
    target_compile_options(whole_library PRIVATE
        -fpch-codegen "SHELL:-Xclang -building-pch-with-obj")
    # Some of the standard library's unused functions call others that it does not export.
    target_link_options(whole_library INTERFACE LINKER:--gc-sections)
endif()

# tidegate_reuse_headers(TARGET NAME): TARGET starts from the headers NAME, or from whole_library.
function(tidegate_reuse_headers target name)
    if(TARGET whole_library)
        set(name whole_library)
        target_link_libraries(${target} PRIVATE whole_library)
    endif()
    target_precompile_headers(${target} REUSE_FROM ${name})
endfunction()

# The checks that only run a compiler would spend most of their time on the same headers. With the
# flags in precompiled_GCC or precompiled_CLANG, those come precompiled.
set(check_headers ${standard_headers})
set(check_flags "")
if(NOT TIDEGATE_CHECK_INCLUDES)
    set(check_headers ${common_headers})
    set(check_flags -DTIDEGATE_SEPARATE_COMPILATION)
endif()
file(GLOB_RECURSE library_headers "${PROJECT_SOURCE_DIR}/include/*.hpp")
if(NOT TIDEGATE_SANITIZE AND NOT ("headers" IN_LIST TIDEGATE_SKIP_TESTS AND
        "misuse" IN_LIST TIDEGATE_SKIP_TESTS))
    set(precompile_CLANG -fpch-instantiate-templates)
    list(JOIN check_headers "\n#include " includes)
    foreach(compiler IN LISTS TIDEGATE_MISUSE_COMPILERS)
        set(header "${CMAKE_CURRENT_BINARY_DIR}/precompiled_${compiler}.hpp")
        file(CONFIGURE OUTPUT "${header}" CONTENT "#include ${includes}\n")
        add_custom_command(OUTPUT "${header}.gch" DEPENDS "${header}" ${library_headers} VERBATIM
            COMMAND "${TIDEGATE_${compiler}}" -std=c++20 ${check_flags} ${precompile_${compiler}}
                "-I${PROJECT_SOURCE_DIR}/include" -x c++-header "${header}" -o "${header}.gch")
        add_custom_target(precompiled_${compiler} ALL DEPENDS "${header}.gch")
        set(precompiled_${compiler} ${check_flags} "-include${header}")
    endforeach()
endif()
