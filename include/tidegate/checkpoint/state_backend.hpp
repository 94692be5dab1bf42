// A subtask keeps a value for each key, in memory, on a disk or on a server. A state back end hides
// which: it takes batches of accesses, saves snapshots and restores them.
//
//     const tidegate::any_state_backend backend = tidegate::memory_backend(io.get_executor());
//     const tidegate::snapshot_location where{files, "snapshots"};
//     backend.restore(0, tidegate::key_groups_of(0, 1), {}, where).get();
//     backend.apply({{tidegate::key_group_of("apples"), true, "apples", "3"}}).get();
//     const tidegate::saved_state saved = backend.snapshot(1, where).get();
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/key_group.hpp>
#include <tidegate/checkpoint/manifest.hpp>
#include <tidegate/core/callback.hpp>
#include <tidegate/core/checkpoint_id.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/files/any_file_copier.hpp>
#include <tidegate/files/any_file_system.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate {

/// The most bytes in a key and its value together.
inline constexpr std::size_t max_state_entry = std::size_t{256} << 20U;

/// A read, a write or an erasure of one key.
struct state_access {
    key_group group = 0;
    bool writes = false;
    std::string key{};
    /// What to write, or none to erase. A read puts what it finds here.
    std::optional<std::string> value{};
};

using state_batch = std::vector<state_access>;

/// One step of a scan.
struct state_page {
    /// As reads that have found a value. There may be none, even before the end.
    state_batch entries{};
    /// The cursor for the next step, or empty at the end.
    std::string next{};
};

/// Where snapshots are kept: one flat directory, which subtasks and checkpoints share.
struct snapshot_location {
    any_file_system files;
    std::string directory;
    /// For whole files, between the local disk and `files`. What none accepts is streamed.
    std::vector<any_file_copier> copiers{};
    /// Ends a transfer early, with `errc::cancelled`.
    std::stop_token stop{};
    /// Throws if another writer has taken over the store. It may block. A back end that keeps state
    /// outside `files` calls it on its I/O executor before a restore changes anything there.
    callback<void()> confirm_writer{};
    /// The checkpoint store's `store_id`. A back end that keeps state outside `files` records the
    /// id there, to tell the state of this store's job from the state of another job.
    std::string store_id{};
};

template <class B>
concept has_state_operations =
    requires(B& backend, state_batch accesses, checkpoint_id id, key_group_range groups,
             std::vector<saved_state> saved, snapshot_location where) {
        { backend.restore(id, groups, std::move(saved), where) } -> std::same_as<future<void>>;
        { backend.apply(std::move(accesses)) } -> std::same_as<future<state_batch>>;
        { backend.snapshot(id, where) } -> std::same_as<future<saved_state>>;
        backend.completed(id, id);
        backend.aborted(id);
    };

/// Calls come one at a time, never block, and take effect in the order in which they were made.
/// Failures travel in the futures, which may complete on any thread. Destruction does not wait.
///
/// - `restore(id, groups, saved, where)` comes first, and must succeed before any other call. It
///   makes the contents of `groups` what they were at checkpoint `id`, given what *all* the
///   subtasks saved for that. With id 0 and nothing saved, it starts empty. Checkpoints above `id`
///   may be lost, and their ids may be used again.
/// - `apply(batch)` makes the accesses in order, and gives the batch back with its reads filled in.
///   After a batch has failed, so does every batch and snapshot until the next `restore`.
/// - `snapshot(id, where)` saves what earlier batches left, while later ones go on. Ids rise. The
///   `name` of the result is the caller's to set, and its files are the store's to remove.
/// - `completed(id, oldest_kept)` says that the store has published `id`, and will never ask for a
///   checkpoint below `oldest_kept`. `aborted(id)` says that it will not publish `id`. Either
///   notice may be left out, at a cost in space and uploads.
template <class B>
concept state_backend = has_state_operations<B> && std::move_constructible<B>;

/// A back end that needs no I/O for an access, and so gains nothing from batches. `apply_now`
/// throws where `apply` would fail.
template <class B>
concept immediate_state_backend =
    state_backend<B> && requires(B& backend, state_access& access) { backend.apply_now(access); };

/// A back end whose `restore` changes state that a running job may be using, as on a server.
/// `check` takes the arguments of `restore`, changes nothing, and fails where `restore` would.
///
/// A job calls `check` before it takes the store over, so `where` has no `directory` and no
/// `confirm_writer` yet, and no `store_id` if the store is new. If `check` fails with
/// `errc::damaged` or `errc::not_found`, the job tries an older checkpoint.
template <class B>
concept checkable_state_backend =
    state_backend<B> && requires(B& backend, checkpoint_id id, key_group_range groups,
                                 std::vector<saved_state> saved, snapshot_location where) {
        { backend.check(id, groups, std::move(saved), where) } -> std::same_as<future<void>>;
    };

/// A back end whose `restore_only_reads()` is true changes nothing but itself in `restore`. A job
/// restores it in place of a `check`, and so reads its files once.
template <class B>
concept tells_if_restore_only_reads = requires(const B& backend) {
    { backend.restore_only_reads() } -> std::same_as<bool>;
};

/// A back end that can list its entries, which upgrades and savepoints need. `scan("")` gives
/// the first page, and `scan(page.next)` the one after it. A page has about 1 MiB at most, or one
/// entry. The order is any.
///
/// Other calls may come between the steps. An entry that exists from the first step to the last
/// comes at least once, with the value that earlier batches have left it.
template <class B>
concept scannable_state_backend = state_backend<B> && requires(B& backend, std::string cursor) {
    { backend.scan(std::move(cursor)) } -> std::same_as<future<state_page>>;
};

/// A back end that can show a checkpoint while its job goes on, although its `restore` would
/// disturb that job. `view` takes the arguments of `restore` and changes nothing. One scan follows,
/// which gives the checkpoint's entries, and no other call.
template <class B>
concept viewable_state_backend = scannable_state_backend<B> &&
                                 requires(B& backend, checkpoint_id id, key_group_range groups,
                                          std::vector<saved_state> saved, snapshot_location where) {
                                     {
                                         backend.view(id, groups, std::move(saved), where)
                                     } -> std::same_as<future<void>>;
                                 };

/// A back end that keeps state outside the store's files. `discard` takes the arguments of
/// `restore` for a job's newest checkpoint and all its key groups, and removes all that the job has
/// there. It fails with `errc::not_found` if that job's state is not there.
template <class B>
concept discardable_state_backend =
    state_backend<B> && requires(B& backend, checkpoint_id id, key_group_range groups,
                                 std::vector<saved_state> saved, snapshot_location where) {
        { backend.discard(id, groups, std::move(saved), where) } -> std::same_as<future<void>>;
    };

/// A back end with caches of its own in the process. Before `restore`, a job tells it how many
/// bytes of the job's memory budget those may take.
template <class B>
concept budgeted_state_backend =
    state_backend<B> && requires(B& backend, std::size_t bytes) { backend.limit_memory(bytes); };

/// A back end of which each instance costs files, connections or threads. A job makes at most
/// `most_in_a_job()` of them, and lets neighbouring subtasks share one.
template <class B>
concept shared_state_backend = state_backend<B> && requires(const B& backend) {
    { backend.most_in_a_job() } -> std::same_as<std::size_t>;
};

/// Holds any `state_backend`, and is one. Copies refer to the same back end.
class any_state_backend {
public:
    template <class Backend>
        requires(!std::same_as<Backend, any_state_backend> && has_state_operations<Backend>)
    any_state_backend(Backend backend)
        : held_(std::make_shared<model<Backend>>(std::move(backend))) {}

    future<void> restore(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                         const snapshot_location& where) const {
        held_->groups = groups;
        return held_->restore(id, std::move(saved), where);
    }
    /// Succeeds unless it holds a `checkable_state_backend`.
    future<void> check(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                       const snapshot_location& where) const {
        return held_->check(id, groups, std::move(saved), where);
    }
    [[nodiscard]] bool restore_only_reads() const { return held_->restore_only_reads(); }

    future<state_batch> apply(state_batch accesses) const {
        return held_->apply(std::move(accesses));
    }
    future<saved_state> snapshot(checkpoint_id id, const snapshot_location& where) const {
        return held_->snapshot(id, where);
    }
    void completed(checkpoint_id id, checkpoint_id oldest_kept) const {
        held_->completed(id, oldest_kept);
    }
    void aborted(checkpoint_id id) const { held_->aborted(id); }

    [[nodiscard]] bool can_scan() const noexcept { return held_->can_scan; }
    /// Fails with `errc::incompatible` unless it holds a `scannable_state_backend`.
    future<state_page> scan(std::string cursor) const { return held_->scan(std::move(cursor)); }

    [[nodiscard]] bool can_view() const noexcept { return held_->can_view; }
    /// Fails with `errc::incompatible` unless it holds a `viewable_state_backend`.
    future<void> view(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                      const snapshot_location& where) const {
        return held_->view(id, groups, std::move(saved), where);
    }

    [[nodiscard]] bool can_discard() const noexcept { return held_->can_discard; }
    /// Does nothing unless it holds a `discardable_state_backend`.
    future<void> discard(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                         const snapshot_location& where) const {
        return held_->discard(id, groups, std::move(saved), where);
    }

    /// Does nothing and returns false unless it holds a `budgeted_state_backend`.
    bool try_limit_memory(std::size_t bytes) const { return held_->try_limit_memory(bytes); }

    /// No limit unless it holds a `shared_state_backend`.
    [[nodiscard]] std::size_t most_in_a_job() const { return held_->most_in_a_job(); }

    /// The back end that it holds, or null if that has another type.
    template <state_backend Backend>
    [[nodiscard]] Backend* target() const noexcept {
        auto* const found = dynamic_cast<model<Backend>*>(held_.get());
        return found != nullptr ? &found->backend : nullptr;
    }

    /// Does nothing and returns false unless it holds an `immediate_state_backend`.
    bool try_apply_now(state_access& access) const { return held_->try_apply_now(access); }

    /// Those of the last `restore`.
    [[nodiscard]] const key_group_range& groups() const noexcept { return held_->groups; }

private:
    struct interface {
        virtual ~interface() = default;
        virtual future<void> restore(checkpoint_id id, std::vector<saved_state> saved,
                                     const snapshot_location& where) = 0;
        virtual future<void> check(checkpoint_id id, key_group_range range,
                                   std::vector<saved_state> saved,
                                   const snapshot_location& where) = 0;
        [[nodiscard]] virtual bool restore_only_reads() const = 0;
        virtual future<state_batch> apply(state_batch accesses) = 0;
        virtual future<saved_state> snapshot(checkpoint_id id, const snapshot_location& where) = 0;
        virtual void completed(checkpoint_id id, checkpoint_id oldest_kept) = 0;
        virtual void aborted(checkpoint_id id) = 0;
        virtual bool try_apply_now(state_access& access) = 0;
        virtual future<state_page> scan(std::string cursor) = 0;
        virtual future<void> view(checkpoint_id id, key_group_range range,
                                  std::vector<saved_state> saved,
                                  const snapshot_location& where) = 0;
        virtual future<void> discard(checkpoint_id id, key_group_range range,
                                     std::vector<saved_state> saved,
                                     const snapshot_location& where) = 0;
        virtual bool try_limit_memory(std::size_t bytes) = 0;
        [[nodiscard]] virtual std::size_t most_in_a_job() const = 0;

        key_group_range groups;
        bool can_scan = false;
        bool can_view = false;
        bool can_discard = false;
    };

    template <state_backend Backend>
    struct model final : interface {
        explicit model(Backend&& from) : backend(std::move(from)) {
            can_scan = scannable_state_backend<Backend>;
            can_view = viewable_state_backend<Backend>;
            can_discard = discardable_state_backend<Backend>;
        }
        future<void> restore(checkpoint_id id, std::vector<saved_state> saved,
                             const snapshot_location& where) override {
            return backend.restore(id, groups, std::move(saved), where);
        }
        future<void> check(checkpoint_id id, key_group_range range, std::vector<saved_state> saved,
                           const snapshot_location& where) override {
            if constexpr (checkable_state_backend<Backend>) {
                return backend.check(id, range, std::move(saved), where);
            } else {
                return make_ready_future();
            }
        }
        [[nodiscard]] bool restore_only_reads() const override {
            if constexpr (tells_if_restore_only_reads<Backend>) return backend.restore_only_reads();
            return false;
        }
        future<state_batch> apply(state_batch accesses) override {
            return backend.apply(std::move(accesses));
        }
        future<saved_state> snapshot(checkpoint_id id, const snapshot_location& where) override {
            return backend.snapshot(id, where);
        }
        void completed(checkpoint_id id, checkpoint_id oldest_kept) override {
            detail::call_to_end([&] { return backend.completed(id, oldest_kept); });
        }
        void aborted(checkpoint_id id) override {
            detail::call_to_end([&] { return backend.aborted(id); });
        }
        bool try_apply_now(state_access& access) override {
            if constexpr (immediate_state_backend<Backend>) {
                detail::call_to_end([&] { return backend.apply_now(access); });
            }
            return immediate_state_backend<Backend>;
        }
        future<state_page> scan(std::string cursor) override {
            if constexpr (scannable_state_backend<Backend>) {
                return backend.scan(std::move(cursor));
            } else {
                return make_failed_future<state_page>(
                    detail::make_failure(errc::incompatible, "the state back end has no scan()"));
            }
        }
        future<void> view(checkpoint_id id, key_group_range range, std::vector<saved_state> saved,
                          const snapshot_location& where) override {
            if constexpr (viewable_state_backend<Backend>) {
                return backend.view(id, range, std::move(saved), where);
            } else {
                return make_failed_future(
                    detail::make_failure(errc::incompatible, "the state back end has no view()"));
            }
        }
        future<void> discard(checkpoint_id id, key_group_range range,
                             std::vector<saved_state> saved,
                             const snapshot_location& where) override {
            if constexpr (discardable_state_backend<Backend>) {
                return backend.discard(id, range, std::move(saved), where);
            } else {
                return make_ready_future();
            }
        }
        bool try_limit_memory(std::size_t bytes) override {
            if constexpr (budgeted_state_backend<Backend>) {
                detail::call_to_end([&] { return backend.limit_memory(bytes); });
            }
            return budgeted_state_backend<Backend>;
        }
        [[nodiscard]] std::size_t most_in_a_job() const override {
            if constexpr (shared_state_backend<Backend>) return backend.most_in_a_job();
            return max_key_groups;
        }

        Backend backend;
    };

    std::shared_ptr<interface> held_;
};

/// Makes the back end of one subtask. Those with one `job` name are of the same job.
using state_backend_factory =
    std::function<any_state_backend(const any_executor& io, const std::string& job)>;

}  // namespace tidegate
