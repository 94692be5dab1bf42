// When one record of a billion makes a function throw, the failure has to say which record it was.
//
//     try {
//         tidegate::run(flow, "checkpoints");
//     } catch (const tidegate::stage_error& failure) {
//         // stage "totals" failed on key "till-7", at record 417 of source "sales": stoi
//         std::cerr << failure.what() << '\n';
//         failure.rethrow_nested();  // the std::invalid_argument
//     }
#pragma once

#include <exception>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/core/field_names.hpp>

namespace tidegate {

/// Where a function of a flow failed, in words.
struct failure_place {
    std::string stage;     ///< The name of the stage or source whose code failed.
    std::string key;       ///< Such as `"till-7"` with its quotes, or `42`. Empty outside a stage.
    std::string position;  ///< Such as `record 417 of source "sales"`, or the timer that fired.

    static auto fields(auto& self) {
        return named_fields<"stage, key, position">(self.stage, self.key, self.position);
    }
    friend bool operator==(const failure_place&, const failure_place&) = default;
};

/// A record that a stage could not handle. See `keyed_stream::dead_letters`.
template <class Record>
struct dead_letter {
    Record record;
    failure_place place;
    std::string cause;  ///< The `what()` of the failure.

    static auto fields(auto& self) {
        return named_fields<"record, place, cause">(self.record, self.place, self.cause);
    }
};

/// Ends a job whose own code has thrown. It nests what was thrown, and has that failure's `code()`,
/// which is empty unless the failure is a `std::system_error`.
class TIDEGATE_PROCESS_WIDE stage_error : public std::system_error, public std::nested_exception {
public:
    /// Make it while the cause is being handled.
    template <class = detail::on_use>
    stage_error(failure_place where, const std::string& text)
        : std::system_error(error_code_of(std::current_exception())),
          details_(std::make_shared<const details>(details{std::move(where), text})) {}

    [[nodiscard]] const char* what() const noexcept override { return details_->text.c_str(); }
    [[nodiscard]] const failure_place& place() const noexcept { return details_->place; }

private:
    struct details {
        failure_place place;
        std::string text;
    };

    std::shared_ptr<const details> details_;  // copies without throwing, as an exception must
};

}  // namespace tidegate
