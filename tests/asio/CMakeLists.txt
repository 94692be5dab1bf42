# The Asio adapter, in one unit because Asio is slow to compile.

find_package(Boost 1.74 CONFIG REQUIRED)
tidegate_add_test(asio adapter_test.cpp async_wait_test.cpp awaitable_test.cpp)
target_link_libraries(asio_tests PRIVATE Boost::headers)

if(TIDEGATE_END_TO_END)
    foreach(order ordered unordered by-key)
        tidegate_add_check(enrich/${order} enrich --order ${order} --records 300)
    endforeach()
endif()
