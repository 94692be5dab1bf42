# Key groups, keyed_state and the three back ends, with a private redis-server to talk to.

tidegate_add_test_program(state
    job_failure_test.cpp keyed_state_test.cpp memory_backend_test.cpp state_log_test.cpp
    redis_server_test.cpp redis_test.cpp)
target_link_libraries(state_tests PRIVATE tidegate::redis)
if(NOT TIDEGATE_OTHER_STDLIB)
    target_sources(state_tests PRIVATE
        local_backends_test.cpp released_job_test.cpp savepoint_test.cpp upgrade_test.cpp)
    target_link_libraries(state_tests PRIVATE tidegate::rocksdb)
endif()
tidegate_add_check(state
    "${PROJECT_SOURCE_DIR}/.scripts/with_redis" $<TARGET_FILE:state_tests> --durations yes)
set_tests_properties(state PROPERTIES COST 60)  # the longest test starts first
