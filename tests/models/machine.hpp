// A simulated machine with the C++ memory model, on which a model runs under many schedules.
//
// Relacy supplies the threads, the stale values that a load may see and the happens-before clocks.
// It is known only to machine.cpp, as its headers redefine `new`, `delete` and the memory orders.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

namespace model {

/// Where an operation is written. In braces as a default argument, it is the place of the call.
struct site {
    constexpr site(const char* what, const char* in_file = __builtin_FILE(),
                   unsigned at = __builtin_LINE()) noexcept
        : operation(what), file(in_file), line(at) {}

    const char* operation;
    const char* file;
    unsigned line;
};

// For the search.

using program = void (*)();

/// Says which order an operation is to have, given the one that is written.
using order_filter = std::memory_order (*)(const site&, std::memory_order);

struct failure {
    std::string cause;  ///< Empty if there was none.
    std::string last_steps;
};

/// Runs `count` schedules, which depend only on their numbers. A failure abandons the program's
/// threads with their locks held, so the process can run nothing afterwards.
failure explore(program body, std::uint64_t first, std::uint64_t count, order_filter filter);

// For the code that is checked. A program has four threads at most, counting its first.

enum class update { exchange, add, bit_and, bit_or };

/// An atomic of up to eight bytes, which starts with the value that is in its memory.
struct word {
    void* address;
    std::size_t size;
};

std::uint64_t load(word from, std::memory_order order, const site& where);
void store(word to, std::uint64_t value, std::memory_order order, const site& where);
std::uint64_t modify(word in, update how, std::uint64_t operand, std::memory_order order,
                     const site& where);
/// Returns what it found. It is never spurious.
std::uint64_t compare_exchange(word in, std::uint64_t expected, std::uint64_t desired,
                               std::memory_order order, const site& where);

/// A new atomic, mutex or condition variable is at this address.
void renew(const void* address);

void lock(const void* mutex);
void unlock(const void* mutex);

/// `set_locked` is called with false as the thread goes to sleep, and with true when it has woken.
void wait(const void* condition, bool is_timed, void (*set_locked)(void*, bool), void* guard);
void notify(const void* condition, bool all);

struct thread_record;
thread_record* start_thread(void (*body)(void*), void* argument);
void join(thread_record* thread);
void at_thread_exit(void (*destroy)(void*), void* object);
const void* this_thread() noexcept;
void yield();

/// A plain read or write, which fails the run if it races another or its memory was freed.
void access(const void* address, bool is_write, const void* code);
/// Exempts memory whose sharing is ordered inside the C++ run-time library.
void exempt(void* address, std::size_t size);
void set_watching(bool is_on) noexcept;

/// The count must be back at zero when the program ends.
void count_alive(int change) noexcept;
void expect(bool holds, const site& where = {"expect"});

}  // namespace model
