# The examples' plumbing under Catch2, and the examples themselves from end to end.

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
tidegate_add_test(example_support ${sources})
target_link_libraries(example_support_tests PRIVATE example_support)

# The reference needs the ISO 8601 parser of Python 3.11.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
tidegate_add_check(windowed_sum
    "${Python3_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/windowed_sum_test.py"
    $<TARGET_FILE:windowed_sum> $<TARGET_FILE:sample_stream>)
tidegate_add_minio_check(copy_files
    "${Python3_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/copy_files_test.py"
    $<TARGET_FILE:copy_files>)
