// A caller must be able to tell one cause of failure from another without parsing text. tidegate
// raises one exception type, with a code for each cause.
//
//     try {
//         runner.submit(key, work);
//     } catch (const tidegate::error& failure) {
//         if (failure.code() != tidegate::errc::queue_full) throw;
//     }
#pragma once

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>

#include <tidegate/core/detail/visibility.hpp>

namespace tidegate {

enum class TIDEGATE_PROCESS_WIDE errc {
    broken_promise = 1,  ///< Whoever owed a result went away without giving one.
    executor_closed,     ///< Work was sent to an executor that is closed or destroyed.
    would_deadlock,      ///< A wait was refused because the waiting thread has other duties.
    wrong_thread,        ///< State was touched away from its owner.
    no_state,            ///< A future, promise, task or ticket was used a second time.
    queue_full,          ///< There is no room now, and the caller may not wait for it.
    closed,              ///< The part was closed and takes no new work.
    cancelled,           ///< The work was dropped before it started, or asked to stop.
    ticket_dropped,      ///< An epoch's ticket was destroyed without complete().
    invalid_argument,    ///< An option or argument is out of range.
    timed_out,           ///< The deadline came before the result.
    not_found,           ///< There is no such file.
    already_exists,      ///< There is a file of that name, and it may not be replaced.
    permission_denied,   ///< The store refused the caller or its credentials.
    source_changed,      ///< A file is not the size or the version that it was taken for.
    io_error,            ///< Any other failure of a disk, a network or a helper program.
    damaged,             ///< Stored bytes are cut short, altered, or of another kind.
    newer_format,        ///< Stored bytes were written by a later release.
    protocol_error,      ///< Calls came in an order that the part does not allow.
    subsumed,            ///< A newer checkpoint ended this one.
    peer_failed,         ///< Another subtask ended the checkpoint that this one shared.
    partition_lost,      ///< A shuffle partition's data is gone or cannot be read.
    fenced,              ///< Another writer has taken over the store.
    incompatible,        ///< What is stored belongs to a different job or setting.
};

namespace detail {

class TIDEGATE_PROCESS_WIDE category final : public std::error_category {
public:
    [[nodiscard]] const char* name() const noexcept override { return "tidegate"; }

    [[nodiscard]] std::string message(int code) const override {
        switch (static_cast<errc>(code)) {
            case errc::broken_promise:
                return "the promise was destroyed without a result";
            case errc::executor_closed:
                return "the executor is closed and did not run the task";
            case errc::would_deadlock:
                return "waiting here could deadlock";
            case errc::wrong_thread:
                return "called away from the owner thread";
            case errc::no_state:
                return "the object is empty or already used";
            case errc::queue_full:
                return "there is no room for more work";
            case errc::closed:
                return "closed to new work";
            case errc::cancelled:
                return "the work was cancelled";
            case errc::ticket_dropped:
                return "a ticket was destroyed without complete()";
            case errc::invalid_argument:
                return "invalid argument";
            case errc::timed_out:
                return "the deadline passed";
            case errc::not_found:
                return "there is no such file";
            case errc::already_exists:
                return "the file exists already";
            case errc::permission_denied:
                return "permission denied";
            case errc::source_changed:
                return "the source has changed";
            case errc::io_error:
                return "input or output failed";
            case errc::damaged:
                return "the stored data is damaged";
            case errc::newer_format:
                return "the stored data is in a newer format";
            case errc::protocol_error:
                return "the calls came in a wrong order";
            case errc::subsumed:
                return "a newer checkpoint ended this one";
            case errc::peer_failed:
                return "another subtask ended the checkpoint";
            case errc::partition_lost:
                return "the partition is lost";
            case errc::fenced:
                return "another writer has taken over";
            case errc::incompatible:
                return "the stored data belongs to a different job";
        }
        return "unknown error";
    }
};

}  // namespace detail

TIDEGATE_PROCESS_WIDE inline const std::error_category& error_category() noexcept {
    // Never destroyed, so that errors still have a category during static destruction.
    static const auto* const instance = new detail::category;
    return *instance;
}

inline std::error_code make_error_code(errc code) noexcept {
    return {static_cast<int>(code), error_category()};
}

/// Compare `code()` with an `errc`; `what()` gives the object, the values and the way out.
class TIDEGATE_PROCESS_WIDE error : public std::system_error {
public:
    explicit error(errc code) : error(code, make_error_code(code).message()) {}

    error(errc code, std::string_view text)
        : std::system_error(make_error_code(code)), text_(std::string("tidegate: ").append(text)) {}

    [[nodiscard]] const char* what() const noexcept override { return text_.what(); }

private:
    std::runtime_error text_;  // a string that copies without throwing, as an exception must
};

/// The `what()` of a stored exception of any type.
inline std::string describe(const std::exception_ptr& failure) {
    if (!failure) return "no failure";
    try {
        std::rethrow_exception(failure);
    } catch (const std::exception& exception) {
        return exception.what();
    } catch (...) {
        return "an exception that is not a std::exception";
    }
}

/// The code of a stored `std::system_error`, to compare with an `errc`; empty for anything else.
inline std::error_code error_code_of(const std::exception_ptr& failure) noexcept {
    try {
        if (failure) std::rethrow_exception(failure);
    } catch (const std::system_error& exception) {
        return exception.code();
    } catch (...) {
        return {};
    }
    return {};
}

namespace detail {

[[noreturn, gnu::cold, gnu::noinline]] inline void raise(errc code, std::string_view text) {
    throw error(code, text);
}

[[noreturn, gnu::cold, gnu::noinline]] inline void rethrow(const std::exception_ptr& failure) {
    std::rethrow_exception(failure);
}

/// For misuse that is found where nothing may throw.
[[noreturn, gnu::cold]] inline void abort_with(const char* text) noexcept {
    (void)std::fprintf(stderr, "tidegate: %s\n", text);
    std::abort();
}

/// The text of an `error`, to be part of another's.
inline std::string_view without_prefix(std::string_view text) noexcept {
    constexpr std::string_view prefix = "tidegate: ";
    return text.substr(text.starts_with(prefix) ? prefix.size() : 0);
}

inline std::exception_ptr make_failure(errc code, std::string_view text) {
    return std::make_exception_ptr(error(code, text));
}

/// One failure for each code, shared by the destructors that may have to hand out millions.
template <errc Code>
TIDEGATE_PROCESS_WIDE const std::exception_ptr& stock_failure() noexcept {
    static const auto* const failure = new std::exception_ptr(std::make_exception_ptr(error(Code)));
    return *failure;
}

/// Whether work failed only because it was asked to stop.
inline bool is_cancellation(const std::exception_ptr& failure) noexcept {
    return error_code_of(failure) == make_error_code(errc::cancelled);
}

inline void require_positive(std::size_t value, std::string_view name) {
    if (value == 0) raise(errc::invalid_argument, std::string(name) + " must be at least 1");
}

}  // namespace detail
}  // namespace tidegate

/// @cond
template <>
struct std::is_error_code_enum<tidegate::errc> : std::true_type {};
/// @endcond
