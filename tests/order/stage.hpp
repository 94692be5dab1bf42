// What the ordering tests share: work that ends when a test says so, and an observer to read.
#pragma once

#include <exception>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/executor.hpp>
#include <tidegate/order.hpp>

#include "support/failures.hpp"

namespace test {

using names = std::vector<std::string>;

inline std::exception_ptr failure(const std::string& text) {
    return std::make_exception_ptr(std::runtime_error(text));
}

// These use a ready future up. CHECK names its argument twice, so a move in one upsets clang-tidy.
std::error_code take_code(tidegate::waitable auto& ready) { return code_of(std::move(ready)); }
auto take_value(tidegate::waitable auto& ready) { return std::move(ready).get(); }

/// A fixture. Its callables write their name to `log` when they start.
struct stage {
    /// Ends at once.
    std::function<void()> quick(const std::string& name) {
        return [this, name] { log.push_back(name); };
    }

    /// Throws its name.
    std::function<void()> throwing(const std::string& name) {
        return [this, name] {
            log.push_back(name);
            throw std::runtime_error(name);
        };
    }

    /// Ends at finish() or fail().
    std::function<tidegate::future<void>()> slow(const std::string& name) {
        return [this, name] { return begin(name); };
    }

    tidegate::future<void> begin(const std::string& name) {
        log.push_back(name);
        return running[name].get_future();
    }

    void finish(const std::string& name) {
        running.at(name).set_value();
        main.poll();
    }

    void fail(const std::string& name) {
        running.at(name).set_exception(failure(name));
        main.poll();
    }

    unread_failures unread;
    names log;
    tidegate::manual_executor main;
    std::map<std::string, tidegate::promise<void>> running;
};

struct logging_observer {
    void on_closed(tidegate::epoch_id id, tidegate::epoch_mode mode) const noexcept {
        note(mode == tidegate::epoch_mode::serial ? "closed serial" : "closed parallel", id);
    }
    void on_finished(tidegate::epoch_id id) const noexcept { note("finished", id); }
    void on_failed(tidegate::epoch_id id, const std::exception_ptr& cause) const noexcept {
        note(tidegate::describe(cause) + " failed", id);
    }

    void note(const std::string& what, tidegate::epoch_id id) const {
        events->push_back(what + ' ' + std::to_string(id));
    }

    names* events = nullptr;
};

}  // namespace test

// Every ordering test speaks in these.
using test::code_of;
using test::code_thrown_by;
using test::names;
using test::stage;
using test::take_code;
using test::take_value;
using tidegate::errc;
inline constexpr auto serial = tidegate::epoch_mode::serial;
inline constexpr auto parallel = tidegate::epoch_mode::parallel;
