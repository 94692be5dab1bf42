# Every header compiles alone, without a warning, under both compilers.
if(TIDEGATE_SANITIZE)
    return()
endif()

# Both use one standard library, so g++ alone is enough to find a missing standard header.
set(standard_library_GCC "")

set(include_dir "${PROJECT_SOURCE_DIR}/include")
file(GLOB_RECURSE headers RELATIVE "${include_dir}" CONFIGURE_DEPENDS "${include_dir}/*.hpp")
foreach(header IN LISTS headers)
    # Twice, which also proves the include guard.
    set(source "${CMAKE_CURRENT_BINARY_DIR}/${header}.cpp")
    file(CONFIGURE OUTPUT "${source}" CONTENT "#include <${header}>\n#include <${header}>\n")
    foreach(compiler GCC CLANG)
        string(TOLOWER "headers/${header}/${compiler}" name)
        tidegate_add_check(${name} "${TIDEGATE_${compiler}}" ${standard_library_${compiler}}
            -std=c++20 -fsyntax-only ${tidegate_warnings} "-I${include_dir}" "${source}")
    endforeach()
endforeach()
