// A copier that returns before it has copied.
// expect: nothing waits for this callable
#include <string>

#include <tidegate/files/any_file_copier.hpp>
#include <tidegate/future.hpp>

struct hasty_copier {
    static bool can_copy(const std::string& source, const std::string& destination);
    static tidegate::future<void> copy(tidegate::copy_batch& batch);
};

tidegate::any_file_copier misuse() { return hasty_copier{}; }
