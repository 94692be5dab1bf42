# The Kafka adapter, alone and against a real broker.

tidegate_add_test_program(kafka consumer_test.cpp ends_test.cpp job_test.cpp offline_test.cpp)
target_link_libraries(kafka_tests PRIVATE tidegate::kafka)
tidegate_add_check(kafka/offline kafka_tests --durations yes "~[broker]")

add_executable(two_stages two_stages.cpp)
target_link_libraries(two_stages PRIVATE example_support tidegate::kafka)
target_compile_options(two_stages PRIVATE ${TIDEGATE_TEST_FLAGS})

set(TIDEGATE_KAFKA_CONTROL "" CACHE PATH "Headers that replace tidegate's in two_stages")
target_include_directories(two_stages BEFORE PRIVATE ${TIDEGATE_KAFKA_CONTROL})

add_library(c11_threads OBJECT EXCLUDE_FROM_ALL c11_threads.cpp)
target_compile_features(c11_threads PRIVATE cxx_std_20)
if(TIDEGATE_SANITIZE STREQUAL thread)
    foreach(program kafka_tests two_stages kafka_counts ordered_consumer)
        target_link_libraries(${program} PRIVATE c11_threads)
    endforeach()
endif()

# One broker serves each file of tests and the chaos test, which mostly wait and so run side by side.
tidegate_add_check(kafka/broker "${PROJECT_SOURCE_DIR}/.scripts/with_kafka" bash -c [[
    printf '[broker][#%s_test]\n' consumer ends job | xargs -P 3 -n 1 "$1" --durations yes "-#" &
    python3 -B "$0" --faults 4 "${@:2}"
    chaos=$?
    wait $! && exit $chaos]]
    "${CMAKE_CURRENT_SOURCE_DIR}/chaos_test.py" $<TARGET_FILE:kafka_tests>
    $<TARGET_FILE:two_stages> $<TARGET_FILE:kafka_counts> $<TARGET_FILE:ordered_consumer>)
set_tests_properties(kafka/broker PROPERTIES SKIP_RETURN_CODE 77 COST 40)
