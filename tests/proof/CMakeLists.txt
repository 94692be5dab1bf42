# The programs of the scripts `seeds` and `power`, which alone build them. The lint knows their
# sources from the folders that those belong to.

if(CMAKE_EXPORT_COMPILE_COMMANDS)
    return()
endif()

add_executable(seeds_proof EXCLUDE_FROM_ALL ../flow/model_test.cpp)
add_executable(power_proof EXCLUDE_FROM_ALL
    ../checkpoint_job/power_test.cpp ../files/power_test.cpp ../results/power_test.cpp
    ../shuffle/power_test.cpp)
target_compile_definitions(power_proof PRIVATE TIDEGATE_TEST_EVERY_CUT)
set_target_properties(power_proof PROPERTIES UNITY_BUILD ON)  # two of them replace fsync
target_link_libraries(seeds_proof PRIVATE test_support)
target_link_libraries(power_proof PRIVATE test_support)
