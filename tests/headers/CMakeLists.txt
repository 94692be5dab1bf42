# Every header compiles alone, without a warning, under both compilers.
if(TIDEGATE_SANITIZE)
    return()
endif()

set(include_dir "${PROJECT_SOURCE_DIR}/include")
file(GLOB_RECURSE headers RELATIVE "${include_dir}" CONFIGURE_DEPENDS "${include_dir}/*.hpp")
foreach(header IN LISTS headers)
    # Twice, which also proves the include guard.
    set(source "${CMAKE_CURRENT_BINARY_DIR}/${header}.cpp")
    file(CONFIGURE OUTPUT "${source}" CONTENT "#include <${header}>\n#include <${header}>\n")
    foreach(compiler GCC CLANG)
        string(TOLOWER "headers/${header}/${compiler}" name)
        tidegate_add_check(${name} "${TIDEGATE_${compiler}}"
            -std=c++20 -fsyntax-only ${tidegate_warnings} "-I${include_dir}" "${source}")
    endforeach()
endforeach()
