# A project outside this one builds and runs with tidegate, by each route that the README offers.
if(TIDEGATE_SANITIZE)
    return()
endif()

set(with_our_tools "${CMAKE_COMMAND}" -E env
    "CMAKE=${CMAKE_COMMAND}" "CMAKE_GENERATOR=${CMAKE_GENERATOR}" "CXX=${CMAKE_CXX_COMPILER}")

foreach(route find_package fetch_content add_subdirectory pkg_config)
    tidegate_add_check(package/${route}
        ${with_our_tools} "${CMAKE_CURRENT_SOURCE_DIR}/consume" ${route})
endforeach()
tidegate_add_check(package/installed ${with_our_tools} "${CMAKE_CURRENT_SOURCE_DIR}/installed")

# Every other program here links the compiled engine of flows.
add_executable(header_only_flow "${PROJECT_SOURCE_DIR}/bench/flow/two_stages.cpp")
target_link_libraries(header_only_flow PRIVATE tidegate::tidegate)
target_compile_options(header_only_flow PRIVATE -O0 ${tidegate_warnings})
tidegate_add_check(package/header_only_flow sh -c
    [[rm -rf run && mkdir run && cd run && "$0" && grep -x 0,a/y,2 busiest.csv]]
    "$<TARGET_FILE:header_only_flow>")
