# The S3 adapter: alone and against a mock, against MinIO, and against MinIO over TLS.

find_package(PkgConfig REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)

tidegate_add_test(s3 minio_test.cpp mock_test.cpp settings_test.cpp)
target_link_libraries(s3_tests PRIVATE tidegate::s3 PkgConfig::httplib)

tidegate_add_minio_check(s3/minio s3_tests --durations yes "[minio]")
tidegate_add_minio_check(s3/tls --tls s3_tests --durations yes "[tls]")
