// When a consumer cannot read its input, running the consumer again does not help. This failure
// says which partition is lost, so that its producer runs again.
//
//     try {
//         tidegate::partition_reader reader{files, input, 0};
//     } catch (const tidegate::partition_error&) {
//         const tidegate::recovery cost = tracker.fail(attempt, std::current_exception());
//     }
#pragma once

#include <exception>
#include <optional>
#include <string_view>

#include <tidegate/core/detail/visibility.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/shuffle/partition.hpp>

namespace tidegate {

/// Only with `errc::partition_lost` does it mean that the data is gone. A store that does not
/// answer keeps its own code, as running the producer again would not help.
class TIDEGATE_PROCESS_WIDE partition_error : public error {
public:
    partition_error(const partition_id& id, std::string_view cause,
                    errc code = errc::partition_lost)
        : error(code, to_string(id)
                          .append(code == errc::partition_lost ? ", is lost: " : ", failed: ")
                          .append(cause)),
          partition_(id) {}

    [[nodiscard]] const partition_id& partition() const noexcept { return partition_; }

private:
    partition_id partition_;
};

/// The partition that a failure, or any cause nested in it, says is lost.
inline std::optional<partition_id> lost_partition_of(std::exception_ptr failure) noexcept {
    while (failure) {
        try {
            std::rethrow_exception(failure);
        } catch (const partition_error& named) {
            if (named.code() == errc::partition_lost) return named.partition();
            break;
        } catch (const std::nested_exception& outer) {
            failure = outer.nested_ptr();
        } catch (...) {
            break;
        }
    }
    return std::nullopt;
}

}  // namespace tidegate
