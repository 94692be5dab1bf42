# Fails unless the first error that `compiler` gives for `source` contains the TEXT of the source's
# line "// expect: TEXT", and what follows is short enough not to bury it.
cmake_minimum_required(VERSION 3.20)

file(READ "${source}" code)
if(NOT code MATCHES "// expect: ([^\r\n]+)")
    message(FATAL_ERROR "${source} needs a line '// expect: TEXT'")
endif()
set(expected "${CMAKE_MATCH_1}")

set(ENV{LC_ALL} C)
execute_process(
    COMMAND "${compiler}" -std=c++20 -fsyntax-only ${flags} "-I${include_dir}" "${source}"
    ERROR_VARIABLE diagnostics)
string(LENGTH "${diagnostics}" length)
if(length GREATER 50000)
    message(FATAL_ERROR "${compiler} printed ${length} bytes about ${source}")
endif()
if(NOT diagnostics MATCHES " error: ([^\n]*)")
    message(FATAL_ERROR "${compiler} gave no error for ${source}\n${diagnostics}")
endif()

string(FIND "${CMAKE_MATCH_1}" "${expected}" position)
if(position EQUAL -1)
    message("${diagnostics}")
    message(FATAL_ERROR "The first error does not contain: ${expected}")
endif()
