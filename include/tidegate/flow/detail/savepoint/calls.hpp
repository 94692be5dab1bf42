// All that the engine and the public headers know of savepoints, so that their code can be compiled
// apart, or not at all.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include <tidegate/checkpoint/recovery_point.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/flow/checkpoint_info.hpp>
#include <tidegate/flow/saved_point.hpp>
#include <tidegate/future/future.hpp>

namespace tidegate::detail {

/// The name of the entry by which a manifest is a savepoint's. It holds the identity of the
/// checkpoint that was copied.
inline constexpr const char* savepoint_entry = "savepoint";

/// A directory of checkpoints, and what work on it runs with.
struct storage_site {
    /// The site of another directory, with this one's defaults.
    [[nodiscard]] storage_site beside(const job_storage& other) const {
        return {io,  other.files.value_or(files), other.directory, other.make_backend, checksum,
                stop};
    }

    any_executor io;
    any_file_system files;
    std::string directory;
    std::function<any_state_backend()> make_backend{};
    any_checksum checksum{};
    std::stop_token stop{};
    std::vector<any_file_copier> copiers{};
    /// Set only for the store's writer once it has stopped, which may restore its state in place.
    std::function<void()> confirm_writer{};
};

/// Throws if the job must not start from that checkpoint, whose files are in the file system.
using origin_check = std::function<void(const recovery_point&, const any_file_system&)>;

/// Each works on the `io` of the job's site.
struct savepoint_calls {
    /// Gives a new directory its first checkpoint.
    future<void> (*start_from)(storage_site job, saved_point from, origin_check check);
    /// Fails if the job could not save there when it stops.
    future<void> (*check_target)(storage_site job, saved_point to);
    future<checkpoint_id> (*save)(storage_site job, checkpoint_id id, saved_point to);
};

class readable_checkpoint {
public:
    using visitor = std::function<void(std::size_t stage, encoded_saved_key&)>;

    virtual ~readable_checkpoint() = default;
    virtual void for_each(const visitor& visit) const = 0;

    checkpoint_info info;
};

/// These are defined in savepoint/entry.hpp. All but the first block.
template <class = on_use>
struct savepoints {
    static const savepoint_calls* calls();
    static checkpoint_id save(const saved_point& from, const saved_point& to);
    static std::vector<checkpoint_info> list(const job_storage& storage);
    static std::shared_ptr<const readable_checkpoint> open(const job_storage& storage,
                                                           checkpoint_id id);
    static void remove(const job_storage& storage, bool force);
};

}  // namespace tidegate::detail
