# The lock-free protocols under the C++ memory model. For a longer search, run `models FACTOR`.

# The models use the thread sanitizer's compiler pass themselves, so no sanitizer can join them.
if(TIDEGATE_SANITIZE)
    return()
endif()

find_path(RELACY_INCLUDE_DIR relacy/context.hpp REQUIRED)

# Not optimised, so that no access is optimised away. Without the pool, so that frees are seen.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_library(model_programs OBJECT ${sources})
target_link_libraries(model_programs PRIVATE tidegate_dev)
target_compile_definitions(model_programs PRIVATE TIDEGATE_NO_NODE_POOL)
target_compile_options(model_programs PRIVATE -O0 -g1 -fsanitize=thread
    $<$<CXX_COMPILER_ID:GNU>:--param=tsan-instrument-func-entry-exit=0>)
if(NOT CMAKE_EXPORT_COMPILE_COMMANDS)  # tools need a command for each file
    set_target_properties(model_programs PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()

# The models come first, so that the linker keeps their watched copy of a shared inline function.
# With fixed addresses, the one in a report of a race can be given to addr2line.
add_executable(models $<TARGET_OBJECTS:model_programs> hooks.cpp machine.cpp search.cpp)
target_include_directories(models SYSTEM PRIVATE "${RELACY_INCLUDE_DIR}")
target_link_libraries(models PRIVATE tidegate_dev)
target_compile_options(models PRIVATE -O1 -U_FORTIFY_SOURCE)  # which refuses Relacy's longjmp
target_link_options(models PRIVATE -no-pie)
foreach(symbol __cxa_allocate_exception __cxa_guard_acquire __cxa_guard_release
        __cxa_thread_atexit memcpy)
    target_link_options(models PRIVATE "LINKER:--wrap=${symbol}")
endforeach()

tidegate_add_check(models models)
