# Every header compiles alone without a warning, and includes only the folders that it may.
if(TIDEGATE_SANITIZE)
    return()
endif()

# g++ takes those that users include, with nothing before them. With TIDEGATE_CHECK_INCLUDES, clang
# takes the others, after the precompiled standard library.
set(precompiled_GCC "")

set(include_dir "${PROJECT_SOURCE_DIR}/include")
file(GLOB_RECURSE headers RELATIVE "${include_dir}" CONFIGURE_DEPENDS "${include_dir}/*.hpp")
foreach(header IN LISTS headers)
    # Twice, which also proves the include guard.
    set(source "${CMAKE_CURRENT_BINARY_DIR}/${header}.cpp")
    file(CONFIGURE OUTPUT "${source}" CONTENT "#include <${header}>\n#include <${header}>\n")
    set(compiler CLANG)
    if(header MATCHES "^tidegate/(adapters/)?[^/]+$")
        set(compiler GCC)
    elseif(NOT TIDEGATE_CHECK_INCLUDES)
        continue()
    endif()
    tidegate_add_check(headers/${header} "${TIDEGATE_${compiler}}" ${precompiled_${compiler}}
        -std=c++20 -fsyntax-only ${tidegate_warnings} "-I${include_dir}" "${source}")
endforeach()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
tidegate_add_check(headers/folder_order "${Python3_EXECUTABLE}"
    "${CMAKE_CURRENT_SOURCE_DIR}/folder_order_test.py" "${include_dir}")
