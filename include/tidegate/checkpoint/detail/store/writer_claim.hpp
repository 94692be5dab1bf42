// Tells a checkpoint store's writer whether it is still the writer.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include <tidegate/checkpoint/detail/store/manifest_directory.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail {

/// Only the store's calls change a claim, one at a time. Any thread may `check` it meanwhile.
class writer_claim {
public:
    /// The number of the record by which this writer took over, or 0 if it is not the writer.
    [[nodiscard]] std::uint64_t number() const noexcept { return number_; }

    void take(std::uint64_t number) noexcept {
        last_written_ = number;
        number_ = number;
    }

    void give_up() noexcept { number_ = 0; }

    /// Lets `check` know that record as this writer's without reading it.
    void note_written(std::uint64_t record) noexcept { last_written_ = record; }

    /// Lists the directory, and throws unless its newest record is this writer's.
    template <class Use>
    void check(manifest_directory<Use>& directory) const {
        const std::uint64_t own = number_;
        if (own == 0) raise_not_writer();
        directory.list();
        for (;;) {
            const std::uint64_t newest = directory.newest();
            if (newest < own) {
                raise(errc::damaged,
                      "the manifests in '" + directory.root() + "' have been removed");
            }
            if (newest == last_written_) return;
            const auto record = directory.read_if_whole(newest);
            if (record && record->writer == own) return;
            if (!record) directory.list();  // a later publication may have retired it
            if (directory.newest() == newest) {
                raise(errc::fenced, "another writer has taken over '" + directory.root() +
                                        "' with '" + directory.record_path(newest) + "'");
            }
        }
    }

    [[noreturn]] static void raise_not_writer() {
        raise(errc::no_state, "checkpoint_store: call take_over() first");
    }

private:
    std::atomic<std::uint64_t> number_ = 0;
    std::atomic<std::uint64_t> last_written_ = 0;
};

}  // namespace tidegate::detail
