# A project outside this one builds and runs with tidegate, by each route that the README offers.
if(TIDEGATE_SANITIZE)
    return()
endif()

foreach(route find_package fetch_content add_subdirectory pkg_config)
    tidegate_add_check(package/${route} "${CMAKE_COMMAND}" -E env
        "CMAKE=${CMAKE_COMMAND}" "CMAKE_GENERATOR=${CMAKE_GENERATOR}" "CXX=${CMAKE_CXX_COMPILER}"
        "${CMAKE_CURRENT_SOURCE_DIR}/consume" ${route})
endforeach()
