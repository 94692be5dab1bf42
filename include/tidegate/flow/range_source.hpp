// Sources that need no storage: the items of a container, and records that a function computes.
//
//     flow.read("names", tidegate::range_source{std::vector<std::string>{"ada", "grace"}});
//     flow.read("squares", tidegate::generate(1000, [](std::uint64_t n) { return n * n; }, 4));
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <tidegate/core/codec.hpp>
#include <tidegate/flow/source.hpp>

namespace tidegate {

/// Gives the items of a range that it holds, such as a `std::vector`. A restart must give it the
/// same items, and may add more behind them.
template <std::move_constructible Range>
    requires std::forward_iterator<decltype(std::declval<const Range&>().begin())>
class range_source {
public:
    using record = std::iter_value_t<decltype(std::declval<const Range&>().begin())>;
    static constexpr bool never_waits = true;

    explicit range_source(Range items) : items_(std::move(items)) {}

    bool read(source_input<record>& input, const std::stop_token& /*stop*/) {
        if (!next_)
            next_ = std::next(std::as_const(items_).begin(), static_cast<std::ptrdiff_t>(given_));
        const auto end = std::as_const(items_).end();
        for (std::size_t left = input.room(); left > 0 && *next_ != end;
             --left, ++*next_, ++given_) {
            input.add(**next_);
        }
        if constexpr (requires { end - *next_; }) {
            input.set_backlog(static_cast<std::uint64_t>(end - *next_));
        }
        return *next_ != end;
    }

    [[nodiscard]] std::string position() const { return encode(given_); }

    void resume(std::string_view position) {
        given_ = decode<std::uint64_t>(position);
        next_.reset();
        auto item = std::as_const(items_).begin();
        if (!std::in_range<std::ptrdiff_t>(given_) ||
            std::ranges::advance(item, static_cast<std::ptrdiff_t>(given_),
                                 std::as_const(items_).end()) != 0) {
            detail::raise(errc::source_changed, "the range has fewer than the " +
                                                    std::to_string(given_) +
                                                    " items that the job has read");
        }
    }

private:
    Range items_;
    std::uint64_t given_ = 0;
    /// Found at the first read, after which the source is not moved.
    std::optional<decltype(std::declval<const Range&>().begin())> next_;
};

/// One split of `generate`. It gives `make(n)` for `n = first, first + step, ...` below `count`.
template <std::invocable<std::uint64_t> Make>
class generator_source {
public:
    using record = std::remove_cvref_t<std::invoke_result_t<Make&, std::uint64_t>>;
    static constexpr bool never_waits = true;

    generator_source(std::uint64_t count, Make make, std::uint64_t first = 0,
                     std::uint64_t step = 1)
        : make_(std::move(make)), count_(count), next_(first), step_(step) {
        detail::require_positive(step, "generator_source: step");
    }

    bool read(source_input<record>& input, const std::stop_token& /*stop*/) {
        for (std::size_t left = input.room(); left > 0 && next_ < count_; --left, next_ += step_) {
            input.add_result_of([&]() -> record { return make_(next_); });
        }
        input.set_backlog(next_ < count_ ? (count_ - next_ - 1) / step_ + 1 : 0);
        return next_ < count_;
    }

    [[nodiscard]] std::string position() const { return encode(next_); }
    void resume(std::string_view position) { next_ = decode<std::uint64_t>(position); }

private:
    Make make_;
    std::uint64_t count_;
    std::uint64_t next_;
    std::uint64_t step_;
};

/// A source of `make(0)` to `make(count - 1)`, in this many splits that are computed in parallel.
/// `make` must depend on its argument alone. Without event time, the records keep their order.
template <std::copy_constructible Make>
    requires std::invocable<Make&, std::uint64_t>
std::vector<generator_source<Make>> generate(std::uint64_t count, const Make& make,
                                             std::size_t splits = 1) {
    std::vector<generator_source<Make>> all;
    all.reserve(splits);
    for (std::size_t first = 0; first < splits; ++first)
        all.emplace_back(count, make, first, splits);
    return all;
}

}  // namespace tidegate
