# Every header compiles without a warning, generates no code, and is where it belongs.
if(TIDEGATE_SANITIZE)
    return()
endif()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(include_dir "${PROJECT_SOURCE_DIR}/include")
set(flags -std=c++20 ${tidegate_warnings} "-I${include_dir}")

# source_with(NAME HEADER...): sets `source` to a file that only includes the headers.
macro(source_with name)
    set(source "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp")
    string(JOIN ">\n#include <" includes ${ARGN})
    file(CONFIGURE OUTPUT "${source}" CONTENT "#include <${includes}>\n")
endmacro()

function(check_makes_no_code name)
    source_with(${name} ${ARGN})
    tidegate_add_check(headers/${name} "${Python3_EXECUTABLE}"
        "${CMAKE_CURRENT_SOURCE_DIR}/no_code_test.py" "${source}" "${TIDEGATE_GCC}" ${flags})
endfunction()

# The headers of whole folders and the conformance suites, between them, include all the others.
file(GLOB_RECURSE headers RELATIVE "${include_dir}" CONFIGURE_DEPENDS "${include_dir}/*.hpp")
set(parts ${headers})
set(adapters ${headers})
list(FILTER parts INCLUDE REGEX "^tidegate/([^/]+|[a-z]+/(backend_)?conformance.hpp)$")
list(FILTER adapters INCLUDE REGEX "^tidegate/adapters/[^/]+$")
check_makes_no_code(parts ${parts})
check_makes_no_code(adapters/all ${adapters})

if(TIDEGATE_CHECK_INCLUDES)
    # Each header compiles alone. It is included twice, which also proves its include guard.
    foreach(header IN LISTS headers)
        source_with(${header} ${header} ${header})
        set(compiler "${TIDEGATE_CLANG}" ${precompiled_CLANG})
        if(header IN_LIST parts OR header IN_LIST adapters)
            set(compiler "${TIDEGATE_GCC}")
        endif()
        tidegate_add_check(headers/${header} ${compiler} ${flags} -fsyntax-only "${source}")
    endforeach()

    # A name in one header can hide a name that a later header uses, so each pair meets both ways.
    set(in_order ${adapters} ${parts})
    check_makes_no_code(adapters/forwards ${in_order})
    list(REVERSE in_order)
    check_makes_no_code(adapters/backwards ${in_order})
endif()

tidegate_add_check(headers/layout "${Python3_EXECUTABLE}"
    "${CMAKE_CURRENT_SOURCE_DIR}/layout_test.py" "${include_dir}")
