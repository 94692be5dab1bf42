// Shows what a job's checkpoint or savepoint holds. It changes nothing, and the job may be running.
//
//     const tidegate::checkpoint_reader saved({"checkpoints"});
//     saved.for_each<std::string, int>("count", [](const auto& each) {
//         std::cout << each.key << ": " << each.state.value_or(0) << '\n';
//     });
#pragma once

#include <concepts>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/callback.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/field_names.hpp>
#include <tidegate/core/shape.hpp>
#include <tidegate/flow/checkpoint_info.hpp>
#include <tidegate/flow/detail/savepoints.hpp>
#include <tidegate/flow/windows.hpp>

namespace tidegate {

/// The checkpoints in a directory, the newest first. It blocks, and reads no keyed state, so damage
/// inside that state shows only to a `checkpoint_reader`.
template <class Use = detail::on_use>
std::vector<checkpoint_info> list_checkpoints(const job_storage& storage) {
    return detail::savepoints<Use>::list(storage);
}

/// The state of a window stage: the value of each open window, by the window's start. A sliding
/// window is stored as its panes. For sessions, `Value` is a `saved_session`.
template <class Value>
struct saved_windows : std::map<event_time, Value> {};

/// It keeps a copy of a checkpoint in `$TMPDIR` or `/var/tmp`, as the job may remove the original
/// at any moment, and reads a savepoint where it is. One key group at a time is in memory.
///
/// Thread safety: any thread.
/// Blocking: every call but `info` and `stage`.
class checkpoint_reader {
public:
    /// Opens that checkpoint, or the newest, and verifies its checksums. Throws `errc::not_found`
    /// if the directory does not have it, `errc::damaged`, or `errc::incompatible` if `storage`
    /// gives no back end that can read it.
    template <class Use = detail::on_use>
    explicit checkpoint_reader(const job_storage& storage, checkpoint_id id = 0)
        : opened_(detail::savepoints<Use>::open(storage, id)) {}

    [[nodiscard]] const checkpoint_info& info() const noexcept { return opened_->info; }

    /// Throws `errc::invalid_argument` if there is no such stage. A `keyed_job` has "logic".
    template <class = detail::on_use>
    [[nodiscard]] const stage_info& stage(std::string_view name) const {
        std::string others;
        for (const stage_info& each : info().stages) {
            if (each.name == name) return each;
            others += (others.empty() ? "\"" : ", \"") + each.name + '"';
        }
        detail::raise(errc::invalid_argument,
                      "checkpoint " + std::to_string(info().id) + " has no stage \"" +
                          std::string(name) + "\"; it has " + (others.empty() ? "none" : others));
    }

    /// Counts what each stage holds.
    template <class Use = detail::on_use>
    [[nodiscard]] detail::deferred<std::vector<stage_size>, Use> sizes() const {
        detail::deferred<std::vector<stage_size>, Use> all(info().stages.size());
        for (std::size_t at = 0; at < all.size(); ++at) all[at].name = info().stages[at].name;
        opened_->for_each([&](std::size_t at, const encoded_saved_key& each) {
            ++all[at].keys;
            all[at].timers += each.timers.size();
            all[at].bytes += each.key.size() + (each.state ? each.state->size() : 0);
        });
        return all;
    }

    /// Visits each of the stage's keys once, in no order. Throws `errc::incompatible` unless the
    /// two types can read the stored shapes with no conversion.
    template <encodable Key, encodable State, std::invocable<saved_key<Key, State>&> Visit>
    void for_each(std::string_view name, Visit visit) const {
        check_shape(name, "key", stage(name).key_shape, shape_of<Key>());
        check_shape(name, "state", stage(name).state_shape, shape_of<State>());
        for_each_encoded(name, [&](encoded_saved_key& stored) {
            saved_key<Key, State> each{
                decode<Key>(stored.key), {}, std::move(stored.timers), stored.expires};
            if (stored.state) each.state.emplace(decode<State>(*stored.state));
            return visit(each);
        });
    }

    /// The same, for a program that does not have the types. See `read_by_shape`.
    template <std::invocable<encoded_saved_key&> Visit>
    void for_each_encoded(std::string_view name, Visit visit) const {
        const auto wanted = static_cast<std::size_t>(&stage(name) - info().stages.data());
        opened_->for_each([&](std::size_t at, encoded_saved_key& each) {
            if (at == wanted) detail::call_to_end([&] { return visit(each); });
        });
    }

private:
    template <class = detail::on_use>
    void check_shape(std::string_view name, const char* what, const std::string& stored,
                     const std::string& given) const {
        if (stored.empty() || can_read_shape(stored, given)) return;
        detail::raise(errc::incompatible, "checkpoint " + std::to_string(info().id) +
                                              " stores the " + what + " of stage \"" +
                                              std::string(name) + "\" as " + stored +
                                              ", and this program has " + given);
    }

    std::shared_ptr<const detail::readable_checkpoint> opened_;
};

/// @cond
template <encodable Value>
struct codec<saved_windows<Value>> {
    using newest = std::optional<std::pair<event_time, Value>>;
    using older = std::map<event_time, Value>;
    using stored_as = std::pair<newest, older>;

    static void encode(const saved_windows<Value>& open, byte_writer& out) {
        older rest = open;
        codec<newest>::encode(rest.empty() ? newest() : newest(*rest.rbegin()), out);
        if (!rest.empty()) rest.erase(rest.rbegin()->first);
        codec<older>::encode(rest, out);
    }

    static saved_windows<Value> decode(byte_reader& in) {
        newest last = codec<newest>::decode(in);
        saved_windows<Value> open{codec<older>::decode(in)};
        if (last) open.insert(std::move(*last));
        return open;
    }
};
/// @endcond

}  // namespace tidegate
