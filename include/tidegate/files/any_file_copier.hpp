// Copiers of different types go in one list, from which `copy_files` takes the first that accepts a
// request. `any_file_copier` holds a copier of any type.
//
//     std::vector<tidegate::any_file_copier> copiers{tidegate::local_copier(),
//                                                    tidegate::stream_copier(files)};
//     auto copying = tidegate::copy_files(io, files, {{"in/a", "out/a"}}, {.copiers = copiers});
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include <tidegate/core/callback.hpp>
#include <tidegate/files/file_copier.hpp>

namespace tidegate {

/// Holds any `file_copier`, and is one.
class any_file_copier {
public:
    template <class Copier>
        requires(!std::same_as<Copier, any_file_copier> && has_copy_operations<Copier>)
    any_file_copier(Copier copier) {
        if constexpr (requires { batch_limits{copier.limits()}; }) limits_ = copier.limits();
        const auto held = std::make_shared<const Copier>(std::move(copier));
        can_copy_ = [held](const std::string& from, const std::string& to) {
            return held->can_copy(from, to);
        };
        copy_ = [held](copy_batch& batch) { return held->copy(batch); };
    }

    [[nodiscard]] bool can_copy(const std::string& source, const std::string& destination) const {
        return can_copy_(source, destination);
    }
    void copy(copy_batch& batch) const { copy_(batch); }
    [[nodiscard]] batch_limits limits() const noexcept { return limits_; }

private:
    std::function<bool(const std::string&, const std::string&)> can_copy_;
    callback<void(copy_batch&)> copy_;
    batch_limits limits_;
};

}  // namespace tidegate
