// The race of `async_wait` between its future and a cancellation, without Asio itself.
#include "model.hpp"
// The library comes after the shim.
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include <tidegate/adapters/asio/detail/wait_race.hpp>
#include <tidegate/future/promise.hpp>

namespace model {
namespace {

/// Takes the place of Asio's handler, and adds the number that it gets to a plain sum.
struct summing_waiter {
    explicit summing_waiter(int* into) noexcept : sum(into) {}

    static tidegate::result<parcel> aborted() { return tidegate::result<parcel>(std::in_place, 1); }
    void complete(tidegate::result<parcel>&& outcome, bool /*must_be_read*/) const {
        *sum += outcome.value().number();
    }

    int* sum;
};

const check wait_ends_once("a future and a cancellation end a handler's wait once", [] {
    using race = tidegate::detail::wait_race<parcel, summing_waiter>;
    int sum = 0;
    tidegate::promise<parcel> work;
    auto started = std::make_shared<race>(&sum, std::stop_source(std::nostopstate));
    const std::weak_ptr<race> slot = started;
    race::start(started, work.get_future());
    started.reset();
    const auto cancel = [&] {
        if (const auto alive = slot.lock()) alive->cancel();
    };
    together({cancel, [&] { work.set_value(parcel(7)); }});
    expect(sum == 1 || sum == 7);
});

}  // namespace
}  // namespace model
