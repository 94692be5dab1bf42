# The examples' plumbing under Catch2, and the examples themselves from end to end.

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
tidegate_add_test(example_support ${sources})
target_link_libraries(example_support_tests PRIVATE example_support)

if(NOT TIDEGATE_END_TO_END)
    return()
endif()

# The reference needs the ISO 8601 parser of Python 3.11.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

# Sets `command` to what runs NAME_test.py on the example NAME.
macro(script_for name)
    set(command "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py"
        $<TARGET_FILE:${name}>)
endmacro()

script_for(windowed_sum)
tidegate_add_check(examples/windowed_sum ${command} $<TARGET_FILE:sample_stream>)
foreach(name channel_state job_dispatcher ledger_server sessions)
    script_for(${name})
    tidegate_add_check(examples/${name} ${command})
endforeach()
foreach(name copy_files shuffle_job)
    script_for(${name})
    tidegate_add_minio_check(examples/${name} env "TIDEGATE_SANITIZE=${TIDEGATE_SANITIZE}"
        ${command})
endforeach()
if(TARGET exactly_once)
    script_for(exactly_once)
    tidegate_add_minio_check(examples/exactly_once env "TIDEGATE_SANITIZE=${TIDEGATE_SANITIZE}"
        "${PROJECT_SOURCE_DIR}/.scripts/with_redis" ${command})
    script_for(inspect)
    tidegate_add_minio_check(examples/inspect env "TIDEGATE_SANITIZE=${TIDEGATE_SANITIZE}"
        "${PROJECT_SOURCE_DIR}/.scripts/with_redis" ${command} $<TARGET_FILE:exactly_once>)
endif()
if(TARGET nexmark)
    script_for(nexmark)
    tidegate_add_check(examples/nexmark env "TIDEGATE_SANITIZE=${TIDEGATE_SANITIZE}"
        "TIDEGATE_OPTIMISED=$<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${TIDEGATE_TEST_FLAGS}>>>"
        "${PROJECT_SOURCE_DIR}/.scripts/with_redis"
        ${command})
endif()
