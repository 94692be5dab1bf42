// The hand-over between a promise and its future, and the combinators that count arrivals.
#include "model.hpp"
// The library comes after the shim.
#include <tidegate/future/promise.hpp>
#include <tidegate/future/shared_future.hpp>
#include <tidegate/future/when_all.hpp>
#include <tidegate/future/when_any.hpp>

namespace model {
namespace {

using tidegate::future;
using tidegate::inline_executor;

struct delivery {
    std::function<void()> sender(int number) {
        return [this, number] { promised.set_value(parcel(number)); };
    }

    tidegate::promise<parcel> promised;
    future<parcel> awaited = promised.get_future();
};

const check continuation_runs_once("a continuation runs once, whichever side comes first", [] {
    delivery one;
    int sum = 0;
    const auto attach = [&] {
        (void)std::move(one.awaited).then(inline_executor{}, [&](parcel got) {
            sum += got.number();
        });
    };
    together({attach, one.sender(7)});
    expect(sum == 7);
});

const check dropped_future_frees("a dropped future's value is destroyed once", [] {
    delivery one;
    together({[&] { one.awaited = {}; }, one.sender(7)});
});

const check get_sees_value("get() wakes and sees the value", [] {
    delivery one;
    together({[&] { expect(std::move(one.awaited).get().number() == 7); }, one.sender(7)});
});

const check inner_future_forwards("a future that a continuation returns reaches the consumer", [] {
    delivery outer;
    delivery inner;
    future<parcel> whole = std::move(outer.awaited).then(inline_executor{}, [&](parcel /*first*/) {
        return std::move(inner.awaited);
    });
    together(
        {[&] { expect(std::move(whole).get().number() == 2); }, outer.sender(1), inner.sender(2)});
});

const check when_all_sees_all("when_all sees every input", [] {
    delivery first;
    delivery second;
    const auto join = [&] {
        const auto [one, two] =
            tidegate::when_all(std::move(first.awaited), std::move(second.awaited)).get();
        expect(one.number() == 1 && two.number() == 2);
    };
    together({join, first.sender(1), second.sender(2)});
});

const check when_any_picks_one("when_any has one winner", [] {
    delivery first;
    delivery second;
    std::vector<future<parcel>> both;
    both.push_back(std::move(first.awaited));
    both.push_back(std::move(second.awaited));
    const auto race = [&] {
        const auto winner = tidegate::when_any(std::move(both)).get();
        expect(winner.value.number() == static_cast<int>(winner.index));
    };
    together({race, first.sender(0), second.sender(1)});
});

const check shared_value_is_seen("every reader of a shared future sees its value", [] {
    delivery one;
    const tidegate::shared_future<parcel> shared(std::move(one.awaited));
    const auto read = [&] { expect(shared.get().number() == 7); };
    together({read, read, one.sender(7)});
});

}  // namespace
}  // namespace model
