# The result store: in memory and on a local disk, and the same contract against MinIO.

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
tidegate_add_test(results ${sources})
target_link_libraries(results_tests PRIVATE tidegate::s3)

tidegate_add_minio_check(results/minio results_tests --durations yes "[minio]")
