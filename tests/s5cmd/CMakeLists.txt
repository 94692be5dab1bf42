# The s5cmd adapter, in one unit because nlohmann-json is slow to compile. The cases that need the
# real program and a store are hidden behind the tag [minio].

tidegate_add_test(s5cmd copier_test.cpp)
target_link_libraries(s5cmd_tests PRIVATE tidegate::s5cmd tidegate::s3)
tidegate_add_minio_check(s5cmd/minio s5cmd_tests "[minio]" --durations yes)
