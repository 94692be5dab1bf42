// Puts test code on other threads, and says how much of it a build can afford.
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <future>
#include <system_error>
#include <utility>

#include <pthread.h>

#ifdef __has_feature
#define TIDEGATE_TEST_HAS(feature) __has_feature(feature)
#else
#define TIDEGATE_TEST_HAS(feature) 0
#endif

#if defined(__SANITIZE_THREAD__) || TIDEGATE_TEST_HAS(thread_sanitizer)
#define TIDEGATE_TEST_SANITIZED
#define TIDEGATE_TEST_THREAD_SANITIZED
#elif defined(__SANITIZE_ADDRESS__) || TIDEGATE_TEST_HAS(address_sanitizer)
#define TIDEGATE_TEST_SANITIZED
#endif

namespace test {

/// `full`, or a fiftieth of it in the sanitizer builds, which are that much slower. Other builds
/// that are not optimised take a tenth of a large count.
constexpr int scaled(int full) {
#ifdef TIDEGATE_TEST_SANITIZED
    return full / 50;
#elif !defined(__OPTIMIZE__)
    return full >= 10'000 ? full / 10 : full;
#else
    return full;
#endif
}

/// `few` in the sanitizer builds, and otherwise `full`.
template <class T>
constexpr T affordable(const T& full, const T& few) {
    return scaled(50) == 50 ? full : few;
}

/// What `work` returns or throws on a new thread, which has ended by then.
template <std::invocable Work>
auto on_other_thread(Work work) {
    return std::async(std::launch::async, std::move(work)).get();
}

/// Runs `work` on a thread with 256 KiB of stack, while the caller waits.
inline void on_small_stack(std::function<void()> work) {
    using job = std::packaged_task<void()>;
    job packaged(std::move(work));
    const auto start = [](void* argument) -> void* {
        (*static_cast<job*>(argument))();
        return nullptr;
    };
    const auto check = [](int code) {
        if (code != 0) throw std::system_error(code, std::generic_category());
    };

    pthread_attr_t attributes;
    pthread_t thread{};
    check(pthread_attr_init(&attributes));
    check(pthread_attr_setstacksize(&attributes, std::size_t{256} * 1024));
    check(pthread_create(&thread, &attributes, start, &packaged));
    check(pthread_attr_destroy(&attributes));
    check(pthread_join(thread, nullptr));
    packaged.get_future().get();
}

}  // namespace test
