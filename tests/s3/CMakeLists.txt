# The S3 adapter: alone and against a mock, against MinIO, and against MinIO over TLS.

tidegate_add_test(s3 minio_test.cpp settings_test.cpp)
target_link_libraries(s3_tests PRIVATE tidegate::s3)

if(NOT TIDEGATE_OTHER_STDLIB)
    find_package(PkgConfig REQUIRED)
    pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
    target_sources(s3_tests PRIVATE demands_test.cpp mock_test.cpp outage_test.cpp)
    target_link_libraries(s3_tests PRIVATE PkgConfig::httplib ${CMAKE_DL_LIBS})
endif()

tidegate_add_minio_check(s3/minio s3_tests --durations yes "[minio]")
tidegate_add_minio_check(s3/tls --tls s3_tests --durations yes "[tls]")
