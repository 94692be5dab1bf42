// Makes tidegate's headers, unchanged, use the simulated machine. Include it before any of them.
//
// Inside namespace tidegate, `std::mutex` looks in tidegate::std first. That namespace has the
// machine's primitives, and leads on to the real one for everything else.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include "machine.hpp"

namespace model {

template <class T>
class atomic {
    using order = std::memory_order;

public:
    /// An operator cannot know where it is called, so it goes by the place of the declaration.
    constexpr atomic(T initial, site declared = {""}) noexcept
        : value_(initial), file_(declared.file), line_(declared.line) {
        if (!std::is_constant_evaluated()) renew(&value_);
    }
    atomic(const atomic&) = delete;
    atomic& operator=(const atomic&) = delete;

    T load(order wanted = order::seq_cst, site at = {"load"}) const noexcept {
        return from_bits(model::load(self(), wanted, at));
    }
    void store(T value, order wanted = order::seq_cst, site at = {"store"}) noexcept {
        model::store(self(), bits_of(value), wanted, at);
    }
    T exchange(T value, order wanted = order::seq_cst, site at = {"exchange"}) noexcept {
        return from_bits(modify(self(), update::exchange, bits_of(value), wanted, at));
    }
    T fetch_add(T step, order wanted = order::seq_cst, site at = {"fetch_add"}) noexcept {
        return from_bits(modify(self(), update::add, bits_of(step), wanted, at));
    }
    T fetch_sub(T step, order wanted = order::seq_cst, site at = {"fetch_sub"}) noexcept {
        return from_bits(modify(self(), update::add, -bits_of(step), wanted, at));
    }
    T fetch_and(T mask, order wanted = order::seq_cst, site at = {"fetch_and"}) noexcept {
        return from_bits(modify(self(), update::bit_and, bits_of(mask), wanted, at));
    }
    T fetch_or(T mask, order wanted = order::seq_cst, site at = {"fetch_or"}) noexcept {
        return from_bits(modify(self(), update::bit_or, bits_of(mask), wanted, at));
    }

    bool compare_exchange_strong(T& expected, T desired, order wanted = order::seq_cst,
                                 site at = {"compare_exchange"}) noexcept {
        const std::uint64_t old = bits_of(expected);
        expected = from_bits(compare_exchange(self(), old, bits_of(desired), wanted, at));
        return bits_of(expected) == old;
    }
    bool compare_exchange_weak(T& expected, T desired, order wanted = order::seq_cst,
                               site at = {"compare_exchange"}) noexcept {
        return compare_exchange_strong(expected, desired, wanted, at);
    }

    operator T() const noexcept { return load(order::seq_cst, by_operator("implicit load")); }
    // NOLINTNEXTLINE(misc-unconventional-assign-operator): nobody uses the result
    void operator=(T value) noexcept {
        store(value, order::seq_cst, by_operator("implicit store"));
    }
    T operator+=(T step) noexcept {
        return fetch_add(step, order::seq_cst, by_operator("implicit fetch_add")) + step;
    }
    T operator++() noexcept { return *this += 1; }
    T operator--() noexcept {
        return fetch_sub(1, order::seq_cst, by_operator("implicit fetch_sub")) - 1;
    }

private:
    // NOLINTBEGIN(bugprone-sizeof-expression): T may be a pointer
    static constexpr std::size_t size = sizeof(T);
    // NOLINTEND(bugprone-sizeof-expression)

    static std::uint64_t bits_of(T value) noexcept {
        std::uint64_t bits = 0;
        std::memcpy(&bits, &value, size);
        return bits;
    }

    static T from_bits(std::uint64_t bits) noexcept {
        T value;
        std::memcpy(static_cast<void*>(&value), &bits, size);
        return value;
    }

    word self() const noexcept { return {&value_, size}; }

    // Not watched, since it reads the object on behalf of an operation that checks for itself.
    [[gnu::no_sanitize_thread]] site by_operator(const char* operation) const noexcept {
        return {operation, file_, line_};
    }

    mutable T value_;
    const char* file_;
    unsigned line_;
};

/// Its construction and destruction count as writes, and each use as a read.
class primitive {
public:
    primitive() noexcept {
        access(this, true, nullptr);
        renew(this);
    }
    primitive(const primitive&) = delete;
    primitive& operator=(const primitive&) = delete;
    ~primitive() { access(this, true, nullptr); }
};

class mutex : primitive {
public:
    void lock() { model::lock(this); }
    void unlock() { model::unlock(this); }
};

class condition_variable : primitive {
public:
    void notify_one() noexcept { notify(this, false); }
    void notify_all() noexcept { notify(this, true); }

    template <class Guard>
    void wait(Guard& guard, auto is_done) {
        while (!is_done()) model::wait(this, false, &set_locked<Guard>, &guard);
    }

    /// The time may run out at any moment.
    template <class Guard>
    void wait_for(Guard& guard, auto /*duration*/, auto is_done) {
        if (!is_done()) model::wait(this, true, &set_locked<Guard>, &guard);
    }

private:
    template <class Guard>
    static void set_locked(void* guard, bool locked) {
        locked ? static_cast<Guard*>(guard)->lock() : static_cast<Guard*>(guard)->unlock();
    }
};

class thread {
    using function = std::function<void()>;

public:
    explicit thread(function body) : record_(start_thread(&run, new function(std::move(body)))) {}
    void join() { model::join(record_); }

private:
    static void run(void* body) { (*std::unique_ptr<function>(static_cast<function*>(body)))(); }

    thread_record* record_;
};

}  // namespace model

namespace tidegate::std {

using namespace ::std;

using model::atomic;
using model::condition_variable;
using model::mutex;
using model::thread;
using condition_variable_any = model::condition_variable;

namespace this_thread {
using model::yield;
void sleep_for(auto /*duration*/) { yield(); }
}  // namespace this_thread

}  // namespace tidegate::std

// NOLINTBEGIN(readability-identifier-naming)
#define __builtin_thread_pointer model::this_thread
#define __builtin_ia32_pause model::yield
// NOLINTEND(readability-identifier-naming)
