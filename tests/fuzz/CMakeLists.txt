# The fuzz targets. Only tests/fuzz/run builds them; the lint needs their compile commands.

if(NOT (TARGET inspect AND TARGET tidegate::s3 AND TARGET tidegate::s5cmd))
    return()
endif()

find_package(fmt 9 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(fuzz EXCLUDE_FROM_ALL ${sources} "${PROJECT_SOURCE_DIR}/examples/inspect/report.cpp")
target_include_directories(fuzz PRIVATE ..)
target_compile_definitions(fuzz PRIVATE TIDEGATE_TEST_DIR="${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(fuzz PRIVATE example_support tidegate::s3 tidegate::s5cmd fmt::fmt)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
