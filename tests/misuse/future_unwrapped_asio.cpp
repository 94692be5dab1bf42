// An executor with the members of Asio's own. The real ones are checked in tests/asio.
// expect: Write tidegate::asio_executor{executor}
#include <tidegate/future/future.hpp>

struct asio_strand {
    void execute(tidegate::task work) const;
    void context() const;
    void on_work_started() const;
};

auto misuse(asio_strand strand) {
    return tidegate::async(strand, [] {});
}
