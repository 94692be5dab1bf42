// A synchronisation policy where a whole future policy belongs.
// expect: Derive it from tidegate::default_future_policy
#include <tidegate/future.hpp>

tidegate::promise<int, tidegate::single_thread> owed;
