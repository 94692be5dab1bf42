// What models are written with. Include it first.
#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "catalogue.hpp"
#include "shim.hpp"

namespace model {

/// Runs the first on this thread and each other on a new one, and waits for all.
inline void together(std::initializer_list<std::function<void()>> bodies) {
    std::vector<thread> others;
    for (const auto& body : std::span(bodies).subspan(1)) others.emplace_back(body);
    (*bodies.begin())();
    for (thread& other : others) other.join();
}

inline void spin_until(const std::function<bool()>& is_done) {
    while (!is_done()) yield();
}

/// A number in plain memory, which must be handed over properly and destroyed once.
class parcel {
public:
    explicit parcel(int number) : number_(new int(number)) { count_alive(1); }

    [[nodiscard]] int number() const noexcept { return *number_; }

private:
    struct deleter {
        void operator()(const int* number) const noexcept {
            delete number;
            count_alive(-1);
        }
    };

    std::unique_ptr<int, deleter> number_;
};

/// Says that something has happened, and orders that before what follows.
class signal {
public:
    void raise() noexcept { raised_.store(true, std::memory_order_release); }
    [[nodiscard]] bool is_raised() const noexcept {
        return raised_.load(std::memory_order_acquire);
    }
    void wait() const {
        while (!is_raised()) yield();
    }

private:
    atomic<bool> raised_{false};
};

}  // namespace model
