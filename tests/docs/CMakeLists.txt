# Every cpp block of the README and the docs is a whole program, which must compile and exit 0. If
# the next block is marked `output`, the program must print that. Those for Kafka are only compiled.

find_package(Python3 REQUIRED COMPONENTS Interpreter)
tidegate_add_check(docs/links "${Python3_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/links_test.py"
    "${PROJECT_SOURCE_DIR}")

find_package(PkgConfig REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)

tidegate_precompile(snippet_headers ${check_headers})
target_compile_options(snippet_headers PRIVATE -O0 -UNDEBUG)

# Makes a test of `code`, which starts on `line` of `page` and is followed by the text `after`.
# Diagnostics point into the page.
function(add_snippet page number line code after)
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
    set(expected "")
    if(after MATCHES "^```([^`]|`[^`])*```output\n([^`]*)```")
        set(expected "${CMAKE_CURRENT_BINARY_DIR}/${target}.output")
        file(WRITE "${expected}" "${CMAKE_MATCH_2}")
    endif()
    tidegate_add_check("docs/${page}:${line}"
        "${CMAKE_CURRENT_SOURCE_DIR}/run_program" "$<TARGET_FILE:${target}>" ${expected})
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
        string(SUBSTRING "${rest}" ${end} 4000 after)

        string(REGEX REPLACE "[^\n]+" "" all_lines "${text}")
        string(REGEX REPLACE "[^\n]+" "" later_lines "${rest}")
        string(LENGTH "${all_lines}" all_lines)
        string(LENGTH "${later_lines}" later_lines)
        math(EXPR line "${all_lines} - ${later_lines} + 1")
        math(EXPR number "${number} + 1")
        add_snippet("${page}" ${number} ${line} "${code}" "${after}")
    endwhile()
endfunction()

file(GLOB readme RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/*.md")
file(GLOB_RECURSE pages RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS
    "${PROJECT_SOURCE_DIR}/docs/*.md")
foreach(page IN LISTS readme pages)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${page}")
    add_snippets("${page}")
endforeach()
