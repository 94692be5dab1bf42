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
