// A future of a reference.
// expect: use std::reference_wrapper
#include <tidegate/future.hpp>

tidegate::future<int&> reference;
