// An unaligned checkpoint must save the data that is in flight, and a file for each subtask would
// be many small files. Writers put the data of several subtasks into one file, in the background.
//
//     tidegate::channel_state_factory factory{io.get_executor(), files, "checkpoints"};
//     tidegate::channel_state_writer writer = factory.join("map");
//     tidegate::future<tidegate::channel_state> saving = writer.start(1);
//     writer.add_input(1, {.gate = 0, .index = 3}, tidegate::buffer(std::string("in flight")));
//     writer.finish_input(1);
//     writer.finish_output(1);
#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/channel/channel_handle.hpp>
#include <tidegate/channel/detail/writer/dispatcher.hpp>
#include <tidegate/channel/writer_options.hpp>
#include <tidegate/core/buffer.hpp>
#include <tidegate/core/detail/on_use.hpp>

namespace tidegate {

/// One subtask's way to save its channels: `start`, add data, and finish both sides.
///
/// Results come when every subtask of the group has finished or left. A call in a wrong order
/// throws `errc::protocol_error` and fails this subtask's result alone. Adding to a checkpoint that
/// has failed, or finishing it, is no error. Every buffer is released exactly once, whatever
/// happens: inside the add or on the executor, and perhaps after a failed result.
///
/// Thread safety: any thread, several at once. Calls only queue; I/O runs on the executor.
/// Blocking: only an add, for room, outside tasks, on a thread with no mailbox or manual executor.
/// Lifetime: destruction closes. A writer may outlive its factory, its peers and its executor.
class channel_state_writer {
public:
    channel_state_writer() noexcept = default;
    channel_state_writer(channel_state_writer&&) noexcept = default;
    channel_state_writer& operator=(channel_state_writer other) noexcept {
        std::swap(group_, other.group_);
        std::swap(member_, other.member_);
        std::swap(leave_, other.leave_);
        return *this;
    }
    ~channel_state_writer() { close(); }

    /// Returns this subtask's handles. An older checkpoint that the group has not finished fails
    /// with `errc::subsumed`, and so does this one if a newer has been started or aborted.
    /// Throws `errc::queue_full` if `max_pending_checkpoints` are still to be written.
    template <class Use = detail::on_use>
    future<channel_state> start(checkpoint_id id) {
        return group<Use>().start(*member_, id);
    }

    /// Appends to the channel's data. Without room it waits, or where it may not (in a task, on a
    /// mailbox's thread, behind a pending future) aborts the checkpoint with `errc::queue_full`.
    template <class Use = detail::on_use>
    void add_input(checkpoint_id id, channel_id channel, buffer data) {
        group<Use>().add(*member_, {std::move(data), id, channel, channel_side::input});
    }
    template <class Use = detail::on_use>
    void add_output(checkpoint_id id, channel_id channel, buffer data) {
        group<Use>().add(*member_, {std::move(data), id, channel, channel_side::output});
    }

    /// Keeps the data's place: this subtask's later adds are written after it. A failure aborts the
    /// checkpoint. If that ends first, the future is not waited for, and its buffers are released
    /// whenever they come.
    template <class Use = detail::on_use>
    void add_output(checkpoint_id id, channel_id channel, future<std::vector<buffer>> data) {
        group<Use>().add_later(*member_, id, channel, std::move(data));
    }

    template <class Use = detail::on_use>
    void finish_input(checkpoint_id id) {
        group<Use>().finish(*member_, id, channel_side::input);
    }
    template <class Use = detail::on_use>
    void finish_output(checkpoint_id id) {
        group<Use>().finish(*member_, id, channel_side::output);
    }

    /// Ends a checkpoint at once, also one that is still to be started. This subtask's result gets
    /// `cause`, or `errc::cancelled`, and its peers' get `errc::peer_failed`. Results that have
    /// been delivered stay. It does nothing once the writer is closed.
    template <class Use = detail::on_use>
    void abort(checkpoint_id id, std::exception_ptr cause = nullptr) {
        group<Use>().abort(*member_, id, std::move(cause));
    }

    /// Whether one buffer of this size would be within `max_queued_bytes` now.
    template <class Use = detail::on_use>
    [[nodiscard]] bool has_room(std::size_t bytes) const {
        return group<Use>().has_room(*member_, bytes);
    }

    /// Is ready once `has_room(bytes)`, or the writer is closed.
    template <class Use = detail::on_use>
    future<void> ready(std::size_t bytes) {
        return group<Use>().ready(*member_, bytes);
    }

    /// Leaves the group, which goes on. A checkpoint that this subtask has finished is still
    /// written; one that it owes a finish or a future fails, for it alone, with `errc::cancelled`.
    /// Later starts, adds and finishes throw `errc::closed`. Does not wait.
    void close() noexcept {
        if (group_) leave_(*this, false);
    }

    /// Closes, and fails all of this subtask's results that are pending.
    void cancel() noexcept {
        if (group_) leave_(*this, true);
    }

    template <class Use = detail::on_use>
    [[nodiscard]] channel_writer_status status() const {
        return group<Use>().status(*member_);
    }

private:
    friend class channel_state_factory;

    template <class Use>
    channel_state_writer(std::shared_ptr<detail::writer_group<Use>> group,
                         detail::writer_member<Use>* member) noexcept
        : group_(std::move(group)),
          member_(member),
          leave_([](const channel_state_writer& writer, bool cancelling) noexcept {
              writer.template group<Use>().leave(*writer.member_, cancelling);
          }) {}

    template <class Use>
    [[nodiscard]] detail::writer_group<Use>& group() const {
        detail::writer_group<Use>* const own = group_.get();
        if (own == nullptr)
            detail::raise(errc::no_state, "this writer is empty: get one from join()");
        return *own;
    }

    std::shared_ptr<detail::writer_group<>> group_;
    detail::writer_member<>* member_ = nullptr;
    // A destructor cannot be a template, so a direct call would compile the group in every file.
    void (*leave_)(const channel_state_writer&, bool cancelling) noexcept = nullptr;
};

/// Puts subtasks into groups of `subtasks_per_file`, in the order in which they join. A group also
/// takes nobody more once a member has started a checkpoint or left, so join everybody first.
///
/// A group has no thread: it posts a task to `io` when it has work, and many can share one thread.
///
/// Thread safety: any thread.
class channel_state_factory {
public:
    template <class = detail::on_use>
    channel_state_factory(any_executor io, any_file_system files, std::string directory,
                          const channel_state_options& options = {})
        : channel_state_factory(
              std::move(io), std::move(files),
              [directory = std::move(directory)](checkpoint_id) { return directory; }, options) {}

    /// `directory_of` is called on `io`, perhaps by several groups at once.
    template <class = detail::on_use>
    channel_state_factory(any_executor io, any_file_system files,
                          std::function<std::string(checkpoint_id)> directory_of,
                          const channel_state_options& options = {})
        : setup_(std::make_shared<const detail::writer_setup>(detail::writer_setup{
              std::move(io), std::move(files), std::move(directory_of), options})) {
        detail::require_positive(options.subtasks_per_file, "subtasks_per_file");
        detail::require_positive(options.max_queued_bytes, "max_queued_bytes");
        detail::require_positive(options.max_pending_checkpoints, "max_pending_checkpoints");
        if (options.ring_size == 0 || options.ring_size > queue_options::max_capacity) {
            detail::raise(errc::invalid_argument, "ring_size must be from 1 to " +
                                                      std::to_string(queue_options::max_capacity));
        }
        if (!setup_->directory_of) detail::raise(errc::invalid_argument, "directory_of is empty");
    }

    /// `name` stands for the subtask in errors and in `status()`.
    template <class Use = detail::on_use>
    [[nodiscard]] channel_state_writer join(std::string name = {}) {
        const std::lock_guard lock(mutex_);
        if (name.empty()) name = "subtask " + std::to_string(joined_);
        std::shared_ptr<detail::writer_group<Use>> group = latest_.lock();
        auto* member = group ? group->try_join(name) : nullptr;
        if (member == nullptr) {
            group = std::make_shared<detail::writer_dispatcher<Use>>(setup_, groups_++);
            member = group->try_join(name);
            latest_ = group;
        }
        ++joined_;
        return {std::move(group), member};
    }

private:
    std::shared_ptr<const detail::writer_setup> setup_;
    std::mutex mutex_;  // taken before a group's
    std::weak_ptr<detail::writer_group<>> latest_;
    std::size_t groups_ = 0;
    std::size_t joined_ = 0;
};

}  // namespace tidegate
