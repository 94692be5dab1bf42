# No .cpp file here may compile, and its first error must say what to write.
if(TIDEGATE_SANITIZE)
    return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
    cmake_path(GET source STEM stem)
    foreach(compiler IN LISTS TIDEGATE_MISUSE_COMPILERS)
        string(TOLOWER "misuse/${stem}/${compiler}" name)
        tidegate_add_check(${name} "${CMAKE_COMMAND}"
            "-Dcompiler=${TIDEGATE_${compiler}}" "-Dinclude_dir=${PROJECT_SOURCE_DIR}/include"
            "-Dflags=${precompiled_${compiler}}"
            "-Dsource=${source}" -P "${CMAKE_CURRENT_SOURCE_DIR}/expect_error.cmake")
    endforeach()
endforeach()
