// Sends the models' plain reads and writes to the machine, with the atomics of std and Boost.
//
// The models are compiled with -fsanitize=thread, so the compiler puts a call before each access.
// They are linked with these functions in the place of the sanitizer's.
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>

#include "machine.hpp"

namespace {

constexpr model::site elsewhere{"an atomic", "std or Boost", 0};

std::memory_order order_of(int number) { return static_cast<std::memory_order>(number); }

void access_range(const char* begin, std::size_t size, bool is_write, const void* code) {
    for (std::size_t at = 0; at < size; at += 8) model::access(begin + at, is_write, code);
}

int statics_under_way = 0;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses)

#define ACCESS(name, is_write) \
    void __tsan_##name(void* at) { model::access(at, is_write, __builtin_return_address(0)); }

#define ACCESSES(bytes)                  \
    ACCESS(read##bytes, false)           \
    ACCESS(write##bytes, true)           \
    ACCESS(unaligned_read##bytes, false) \
    ACCESS(unaligned_write##bytes, true)

#define UPDATE(bits, T, name, how, sign)                                                  \
    T __tsan_atomic##bits##_##name(T* at, T operand, int order) {                         \
        return static_cast<T>(model::modify({at, sizeof(T)}, model::update::how,          \
                                            sign std::uint64_t{operand}, order_of(order), \
                                            elsewhere));                                  \
    }

#define ATOMICS(bits, T)                                                                        \
    T __tsan_atomic##bits##_load(T* at, int order) {                                            \
        return static_cast<T>(model::load({at, sizeof(T)}, order_of(order), elsewhere));        \
    }                                                                                           \
    void __tsan_atomic##bits##_store(T* at, T value, int order) {                               \
        model::store({at, sizeof(T)}, value, order_of(order), elsewhere);                       \
    }                                                                                           \
    UPDATE(bits, T, fetch_add, add, +)                                                          \
    UPDATE(bits, T, fetch_sub, add, -)                                                          \
    T __tsan_atomic##bits##_compare_exchange_val(T* at, T expected, T desired, int order) {     \
        return static_cast<T>(model::compare_exchange({at, sizeof(T)}, expected, desired,       \
                                                      order_of(order), elsewhere));             \
    }                                                                                           \
    int __tsan_atomic##bits##_compare_exchange_weak(T* at, T* expected, T desired, int order) { \
        const T wanted = *expected;                                                             \
        *expected = __tsan_atomic##bits##_compare_exchange_val(at, wanted, desired, order);     \
        return *expected == wanted;                                                             \
    }

extern "C" {

void __tsan_init() {}
void __tsan_func_entry(void* /*caller*/) {}
void __tsan_func_exit() {}

ACCESSES(1)
ACCESSES(2)
ACCESSES(4)
ACCESSES(8)
ACCESSES(16)
ACCESS(vptr_read, false)
ACCESS(vptr_update, true)

void __tsan_read_range(const char* begin, std::size_t size) {
    access_range(begin, size, false, __builtin_return_address(0));
}

void __tsan_write_range(const char* begin, std::size_t size) {
    access_range(begin, size, true, __builtin_return_address(0));
}

ATOMICS(32, std::uint32_t)
ATOMICS(64, std::uint64_t)

// The linker's --wrap sends calls of the C++ run-time library here. What that library orders by
// itself, a local static or an exception, is not watched.

/// The guard of a local static.
std::uint8_t __tsan_atomic8_load(const std::uint8_t* at, int /*order*/) { return *at; }

int __real___cxa_guard_acquire(void* guard);
void __real___cxa_guard_release(void* guard);
void* __real___cxa_allocate_exception(std::size_t size);
void* __real_memcpy(void* to, const void* from, std::size_t size);

/// The sanitizer would intercept it.
void* __wrap_memcpy(char* to, const char* from, std::size_t size) {
    __tsan_read_range(from, size);
    __tsan_write_range(to, size);
    return __real_memcpy(to, from, size);
}

int __wrap___cxa_guard_acquire(void* guard) {
    const int is_first = __real___cxa_guard_acquire(guard);
    if (is_first != 0 && statics_under_way++ == 0) model::set_watching(false);
    return is_first;
}

void __wrap___cxa_guard_release(void* guard) {
    __real___cxa_guard_release(guard);
    if (--statics_under_way == 0) model::set_watching(true);
}

void* __wrap___cxa_allocate_exception(std::size_t size) {
    void* exception = __real___cxa_allocate_exception(size);
    model::exempt(exception, size);
    return exception;
}

int __wrap___cxa_thread_atexit(void (*destroy)(void*), void* object, void* /*library*/) {
    model::at_thread_exit(destroy, object);
    return 0;
}

}  // extern "C"

// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)

// Relacy replaces only the forms without an alignment.
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
    operator delete(block);
}
void operator delete(void* block, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
    operator delete(block);
}
