# Every header compiles without a warning, alone and beside the others, generates no code, and is
# where it belongs.
if(TIDEGATE_SANITIZE)
    return()
endif()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(include_dir "${PROJECT_SOURCE_DIR}/include")
set(flags -std=c++20 ${tidegate_warnings} "-I${include_dir}")

# g++ takes the headers of whole folders and the conformance suites, which between them include all
# the others. With TIDEGATE_CHECK_INCLUDES, clang takes each of the others, after the precompiled
# standard library.
file(GLOB_RECURSE headers RELATIVE "${include_dir}" CONFIGURE_DEPENDS "${include_dir}/*.hpp")
foreach(header IN LISTS headers)
    # Twice, which also proves the include guard.
    set(source "${CMAKE_CURRENT_BINARY_DIR}/${header}.cpp")
    file(CONFIGURE OUTPUT "${source}" CONTENT "#include <${header}>\n#include <${header}>\n")
    if(header MATCHES "^tidegate/((adapters/)?[^/]+|[a-z]+/(backend_)?conformance.hpp)$")
        list(APPEND top_includes "#include <${header}>\n")
        tidegate_add_check(headers/${header} "${Python3_EXECUTABLE}"
            "${CMAKE_CURRENT_SOURCE_DIR}/compile_alone.py" "${source}" "${TIDEGATE_GCC}" ${flags})
    elseif(TIDEGATE_CHECK_INCLUDES)
        tidegate_add_check(headers/${header} "${TIDEGATE_CLANG}" ${precompiled_CLANG} ${flags}
            -fsyntax-only "${source}")
    endif()
endforeach()

# A name in one header can hide a name that a later header uses. The precompiled header has the parts
# in one order. With TIDEGATE_CHECK_INCLUDES, each pair of headers meets in both orders.
if(TIDEGATE_CHECK_INCLUDES)
    set(orders forwards backwards)
endif()
foreach(order IN LISTS orders)
    set(source "${CMAKE_CURRENT_BINARY_DIR}/all_${order}.cpp")
    list(JOIN top_includes "" content)
    file(CONFIGURE OUTPUT "${source}" CONTENT "${content}")
    tidegate_add_check(headers/all_${order} "${TIDEGATE_GCC}" ${flags} -fsyntax-only "${source}")
    list(REVERSE top_includes)
endforeach()

tidegate_add_check(headers/layout "${Python3_EXECUTABLE}"
    "${CMAKE_CURRENT_SOURCE_DIR}/layout_test.py" "${include_dir}")
