#include <array>
#include <coroutine>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

#include <tidegate/core/callback.hpp>
#include <tidegate/future.hpp>

#include "support/catch.hpp"

namespace {

using tidegate::callback;
using tidegate::detail::droppable;

struct foreign_task {
    std::suspend_never operator co_await() &&;
};

static_assert(droppable<void> && droppable<int> && droppable<std::string> &&
              droppable<std::unique_ptr<int>> && droppable<std::optional<int>> &&
              droppable<std::filesystem::path> && droppable<std::ostream&> &&
              droppable<std::map<int, tidegate::future<>>::iterator>);
static_assert(!droppable<tidegate::future<int>> && !droppable<tidegate::lazy<>> &&
              !droppable<tidegate::shared_future<>> && !droppable<std::future<void>> &&
              !droppable<const std::shared_future<int>&> && !droppable<foreign_task> &&
              !droppable<std::suspend_always>);
static_assert(!droppable<tidegate::result<void>> && !droppable<std::error_code> &&
              !droppable<std::exception_ptr>);
static_assert(!droppable<std::optional<tidegate::future<>>> &&
              !droppable<std::vector<tidegate::lazy<>>> &&
              !droppable<std::array<std::future<int>, 2>> &&
              !droppable<std::pair<int, tidegate::result<int>>>);

}  // namespace

TEST_CASE("a callback throws the failure in a result that it is returned", "[callback]") {
    const callback<void(bool)> save = [](bool full) {
        return tidegate::result<void>::of([&] {
            if (full) throw std::runtime_error("disk full");
        });
    };
    CHECK_NOTHROW(save(false));
    CHECK_THROWS_WITH(save(true), "disk full");
}

TEST_CASE("a callback is empty whenever a std::function would be", "[callback]") {
    using notify = callback<void(int)>;
    CHECK(!notify{});
    CHECK(!notify{nullptr});
    CHECK(!notify{std::function<void(int)>{}});
    CHECK(!notify{std::function<tidegate::result<void>(long)>{}});
    CHECK(!notify{callback<void(long)>{}});
    CHECK(!notify{static_cast<void (*)(int)>(nullptr)});

    int sum = 0;
    notify add = [&](int step) { return sum += step; };
    add(2);
    CHECK(sum == 2);
    add = nullptr;
    CHECK(!add);
    add = [](int) {};
    CHECK(static_cast<bool>(add));
}
