# Every cpp block of the README and the docs is a whole program, which must compile and exit 0.
# Those for Kafka are only compiled.

find_package(PkgConfig REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)

tidegate_precompile(snippet_headers ${check_headers})
target_compile_options(snippet_headers PRIVATE -O0 -UNDEBUG)

# Makes a test of `code`, which starts on `line` of `page`. Diagnostics point into the page.
function(add_snippet page number line code)
    string(MAKE_C_IDENTIFIER "snippet_${page}_${number}" target)
    set(source "${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp")
    file(CONFIGURE OUTPUT "${source}" @ONLY CONTENT "#line @line@ \"@page@\"\n@code@\n")
    add_executable(${target} "${source}")
    target_link_libraries(${target} PRIVATE tidegate_dev)
    if(code MATCHES "<tidegate/adapters/(s3|s5cmd|rocksdb|redis|kafka)[.]hpp>")
        target_link_libraries(${target} PRIVATE tidegate::${CMAKE_MATCH_1})
    endif()
    if(code MATCHES "<httplib[.]h>")
        target_link_libraries(${target} PRIVATE PkgConfig::httplib)
    endif()
    target_compile_options(${target} PRIVATE -O0 -UNDEBUG)
    tidegate_reuse_headers(${target} snippet_headers)
    if(code MATCHES "<tidegate/adapters/kafka[.]hpp>")  # it would wait for a broker
        return()
    endif()
    # ThreadSanitizer cannot see how Debian's RocksDB synchronises its threads.
    if(code MATCHES "<tidegate/adapters/rocksdb[.]hpp>" AND TIDEGATE_SANITIZE STREQUAL thread)
        return()
    endif()
    # In an empty folder, for the programs that write files.
    tidegate_add_check("docs/${page}:${line}"
        sh -c [[rm -rf "$0.d" && mkdir "$0.d" && cd "$0.d" && exec "$0"]] "$<TARGET_FILE:${target}>")
endfunction()

# Walks the text as one string: a CMake list would split C++ at its semicolons.
function(add_snippets page)
    file(READ "${PROJECT_SOURCE_DIR}/${page}" text)
    set(rest "${text}")
    set(number 0)
    while(rest MATCHES "```(cpp|c\\+\\+)[^\n]*\n(.*)")
        set(rest "${CMAKE_MATCH_2}")
        string(FIND "${rest}" "```" end)
        string(SUBSTRING "${rest}" 0 ${end} code)

        string(REGEX REPLACE "[^\n]+" "" all_lines "${text}")
        string(REGEX REPLACE "[^\n]+" "" later_lines "${rest}")
        string(LENGTH "${all_lines}" all_lines)
        string(LENGTH "${later_lines}" later_lines)
        math(EXPR line "${all_lines} - ${later_lines} + 1")
        math(EXPR number "${number} + 1")
        add_snippet("${page}" ${number} ${line} "${code}")
    endwhile()
endfunction()

file(GLOB readme RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/*.md")
file(GLOB_RECURSE pages RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS
    "${PROJECT_SOURCE_DIR}/docs/*.md")
foreach(page IN LISTS readme pages)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${page}")
    add_snippets("${page}")
endforeach()
