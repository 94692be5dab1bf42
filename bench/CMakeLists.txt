# The benchmark programs. bench/run builds and compares them.

set(TIDEGATE_FOLLY_PREFIX "" CACHE PATH "A conda environment with folly, to build that peer")

find_package(benchmark REQUIRED)

add_library(bench_support INTERFACE)
target_include_directories(bench_support INTERFACE .)
target_link_libraries(bench_support INTERFACE tidegate_dev benchmark::benchmark)

file(GLOB sources CONFIGURE_DEPENDS */*_bench.cpp)
add_library(bench_workloads OBJECT support/main.cpp ${sources})
target_link_libraries(bench_workloads PUBLIC bench_support tidegate::redis)

# The same code twice: one is timed on the default allocator, and the other counts allocations.
add_executable(tidegate_bench)
target_link_libraries(tidegate_bench PRIVATE bench_workloads)
add_executable(tidegate_allocations support/counting_new.cpp)
target_link_libraries(tidegate_allocations PRIVATE bench_workloads)

add_executable(copy_file_peer files/copy_file_peer.cpp)
target_link_libraries(copy_file_peer PRIVATE tidegate_dev)

add_executable(state_job state/state_job.cpp)
target_link_libraries(state_job PRIVATE bench_support tidegate::redis tidegate::rocksdb)

add_executable(kafka_race kafka/kafka_race.cpp)
target_link_libraries(kafka_race PRIVATE bench_support tidegate::kafka)

add_executable(nexmark_floor nexmark/floor.cpp)
target_include_directories(nexmark_floor PRIVATE .)
target_compile_features(nexmark_floor PRIVATE cxx_std_20)
target_compile_options(nexmark_floor PRIVATE ${tidegate_warnings})

# A program apart, because linking jemalloc replaces the allocator of the whole process.
if(TIDEGATE_FOLLY_PREFIX)
    file(GLOB sources CONFIGURE_DEPENDS */*_folly.cpp)
    add_executable(folly_bench support/main.cpp ${sources})
    target_compile_definitions(folly_bench PRIVATE GLOG_USE_GLOG_EXPORT)
    target_include_directories(folly_bench SYSTEM PRIVATE "${TIDEGATE_FOLLY_PREFIX}/include")
    target_link_directories(folly_bench PRIVATE "${TIDEGATE_FOLLY_PREFIX}/lib")
    target_link_libraries(folly_bench PRIVATE jemalloc folly glog fmt bench_support)
endif()

# Beside the tests they are only compiled, so that is done the cheap way.
if(TIDEGATE_BUILD_TESTS)
    target_compile_options(bench_support INTERFACE ${TIDEGATE_TEST_FLAGS})
    set_target_properties(kafka_race state_job PROPERTIES EXCLUDE_FROM_ALL ON)  # the lint has them
    if(NOT CMAKE_EXPORT_COMPILE_COMMANDS)
        set_target_properties(bench_workloads PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 32)
    endif()
endif()
