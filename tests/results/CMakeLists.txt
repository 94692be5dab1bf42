# The result store: in memory and on a local disk, and the same contract against MinIO.

tidegate_add_test(results contract_test.cpp fault_test.cpp lifetime_test.cpp)
target_link_libraries(results_tests PRIVATE tidegate::s3)

tidegate_add_minio_check(results/minio results_tests --durations yes "[minio]")
