// Turns the way a program's body ends into a message and an exit status.
#pragma once

#include <concepts>
#include <exception>
#include <iostream>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace support {

/// Thrown for --help, with the help as its text. It ends the program, but not as a failure.
class help_requested : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// Runs `body` and returns 0. If it throws, prints `name: message` on stderr and returns 1.
template <std::invocable Body>
[[nodiscard]] int run_main(std::string_view name, Body&& body) noexcept {
    try {
        std::forward<Body>(body)();
        return 0;
    } catch (const help_requested& help) {
        std::cout << help.what();
        return 0;
    } catch (const std::exception& failure) {
        std::cerr << name << ": " << failure.what() << '\n';
    } catch (...) {
        std::cerr << name << ": failed with an exception that is not a std::exception\n";
    }
    return 1;
}

}  // namespace support
