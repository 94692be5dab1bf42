# Two shared libraries with hidden symbols, each with its own copy of tidegate's code.

tidegate_add_test(shared_libraries shared_libraries_test.cpp)
foreach(side left right)
    add_library(${side}_library SHARED library.cpp)
    target_compile_definitions(${side}_library PRIVATE LIBRARY_NAME=${side}_library)
    target_link_libraries(${side}_library PRIVATE tidegate_dev)
    set_target_properties(${side}_library PROPERTIES
        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
    target_link_libraries(shared_libraries_tests PRIVATE ${side}_library)
endforeach()
