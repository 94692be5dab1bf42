# Each NAME.cpp in this folder is the program NAME, together with any sources in NAME/. They share
# the plumbing in support/.
#
# The folder is also a project of its own, for a tidegate that is installed:
#     cmake -S examples -B build -DCMAKE_PREFIX_PATH=PREFIX

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    cmake_minimum_required(VERSION 3.20)
    project(tidegate_examples LANGUAGES CXX)
    find_package(tidegate 0.1 REQUIRED COMPONENTS kafka redis rocksdb s3 s5cmd)
endif()

find_package(CLI11 REQUIRED)
find_package(date REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_path(LIBCSV_INCLUDE_DIR csv.h REQUIRED)
find_library(LIBCSV_LIBRARY csv REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(example_support STATIC ${support_sources})
target_include_directories(example_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(example_support SYSTEM PRIVATE ${LIBCSV_INCLUDE_DIR})
target_link_libraries(example_support
    PUBLIC tidegate::compiled $<TARGET_NAME_IF_EXISTS:tidegate_dev>
    PRIVATE CLI11::CLI11 date::date ICU::uc ${LIBCSV_LIBRARY} tidegate::s3
        $<IF:$<BOOL:${TIDEGATE_OTHER_STDLIB}>,fmt::fmt-header-only,fmt::fmt>)

file(GLOB example_sources CONFIGURE_DEPENDS *.cpp)
if(TIDEGATE_OTHER_STDLIB)  # RocksDB cannot be linked
    list(FILTER example_sources EXCLUDE REGEX "/(exactly_once|inspect|nexmark)[.]cpp$")
endif()
foreach(source IN LISTS example_sources)
    get_filename_component(name ${source} NAME_WE)
    file(GLOB parts CONFIGURE_DEPENDS ${name}/*.cpp)
    add_executable(${name} ${source} ${parts})
    target_link_libraries(${name} PRIVATE example_support tidegate::tidegate)
endforeach()

find_package(Boost 1.74 CONFIG REQUIRED)
target_link_libraries(enrich PRIVATE Boost::headers)
target_link_libraries(ledger_server PRIVATE Boost::headers)
target_link_libraries(copy_files PRIVATE tidegate::s3 tidegate::s5cmd)
target_link_libraries(kafka_counts PRIVATE tidegate::kafka)
target_link_libraries(ordered_consumer PRIVATE tidegate::kafka)
if(TARGET exactly_once)
    target_link_libraries(exactly_once PRIVATE tidegate::redis tidegate::rocksdb)
    find_package(nlohmann_json 3 CONFIG REQUIRED)
    target_link_libraries(inspect
        PRIVATE tidegate::redis tidegate::rocksdb nlohmann_json::nlohmann_json fmt::fmt)
    target_link_libraries(nexmark PRIVATE tidegate::redis tidegate::rocksdb)
endif()
