// What a group does on the I/O executor: take its requests, write its files, deliver its results.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/channel/detail/writer/channel_file.hpp>
#include <tidegate/channel/detail/writer/group.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>

namespace tidegate::detail {

/// What the groups of one factory share. No subtask owns the storage that its peers write to.
struct writer_setup {
    any_executor io;
    any_file_system files;
    std::function<std::string(checkpoint_id)> directory_of;
    channel_state_options options;
};

template <class Use = on_use>
class writer_dispatcher final : public writer_group<Use> {
    using group = writer_group<Use>;
    using group::members_, group::mutex_, group::progress_, group::review_is_queued_;
    using typename group::locked_change;

public:
    writer_dispatcher(std::shared_ptr<const writer_setup> setup, std::size_t number)
        : group(setup->io, setup->options, number), setup_(std::move(setup)) {}

private:
    /// After taking this many bytes, the dispatcher lets other groups have the executor.
    static constexpr std::uint64_t turn_weight = std::uint64_t{4} << 20U;
    /// After taking this many bytes, it tells the subtasks, so that they add more while it writes.
    static constexpr std::uint64_t report_weight = std::uint64_t{256} << 10U;

    using sealable = typename writer_progress<Use>::sealable;

    struct taken_count {
        std::uint64_t taken = 0;
        bool is_reported = true;
    };

    writer_queue<Use>& queue() override {
        if (!queue_) {
            const queue_options sizes{
                .capacity = setup_->options.ring_size, .turn = 256, .drain_limit = 512};
            queue_.emplace(sizes, this->waker());
        }
        return *queue_;
    }

    bool take_turn(bool is_dropped) noexcept override {
        is_dropped_ = is_dropped;
        counts_.resize(members_.size());
        unreported_.reserve(members_.size());
        if (is_dropped) fail_all();
        const auto on_request = [this](subtask_id member, writer_request&& request) {
            take(member, request);
        };
        for (const std::uint64_t enough = total_ + turn_weight;;) {
            const std::uint64_t before = total_;
            const bool has_more = queue_->drain(on_request) == drain_result::more;
            if (!has_more) release_held_buffers();
            report_taken_and_wake();
            if (!has_more || total_ >= enough || total_ == before) return has_more;
        }
    }

    [[gnu::always_inline]] void take(std::size_t member, writer_request& request) {
        if (request.what != writer_request::kind::data) return take_control(member, request);
        append(member, request, std::move(request.data));
    }

    void count(std::size_t member, const buffer& data) noexcept {
        taken_count& own = counts_[member];
        if (std::exchange(own.is_reported, false)) unreported_.push_back(member);
        own.taken += weight_of(data);
        total_ += weight_of(data);
    }

    [[gnu::noinline]] void take_control(std::size_t member, const writer_request& request) {
        using enum writer_request::kind;
        if (request.what != needs_review) count(member, request.data);
        if (request.what == late_data) return take_late_data(member, request);
        std::unique_lock lock(mutex_);
        if (request.what == finished) progress_.mark_taken(member, request.id);
        if (request.what == needs_review) review_is_queued_ = false;
        lock.unlock();
        review();
    }

    void take_late_data(std::size_t member, const writer_request& request) {
        std::unique_lock lock(mutex_);
        deferred<std::vector<buffer>, Use> arrived = std::move(*members_[member]->late.front());
        members_[member]->late.pop_front();
        lock.unlock();
        for (buffer& each : arrived) append(member, request, std::move(each));
    }

    [[gnu::always_inline]] void append(std::size_t member, const writer_request& to,
                                       buffer&& data) {
        count(member, data);
        with_file(to.id, [&](channel_file<Use>& file) {
            file.append(member, to.side, to.channel, std::move(data));
        });
        if (total_ - reported_ >= report_weight) report_taken_and_wake();
    }

    /// Does nothing for a checkpoint that has ended. A failure ends it, as an abort would.
    [[gnu::always_inline]] void with_file(checkpoint_id id, const auto& work) {
        std::exception_ptr failure;
        try {
            if (id != selected_id_) select(id);
            if (selected_ != nullptr) work(*selected_);
            return;
        } catch (...) {
            failure = std::current_exception();
        }
        fail(id, std::move(failure));
    }

    [[gnu::noinline]] void select(checkpoint_id id) {
        selected_id_ = id;
        const auto found = files_.find(id);
        selected_ = found == files_.end() ? nullptr : &found->second;
        if (selected_ != nullptr) return;
        std::optional<std::stop_token> stop = stop_if_pending(id);
        if (!stop) return;
        if (is_dropped_) rethrow(executor_is_closed());
        const channel_file_options options{.inline_below = setup_->options.inline_below,
                                           .sync = setup_->options.sync,
                                           .checksum = setup_->options.checksum,
                                           .stop = std::move(*stop)};
        channel_file<Use> file(setup_->files, setup_->directory_of(id), id, members_.size(),
                               options);
        selected_ = &files_.emplace(id, std::move(file)).first->second;
    }

    void forget(checkpoint_id id) {
        selected_id_.reset();
        files_.erase(id);
    }

    [[gnu::noinline]] void fail(checkpoint_id id, std::exception_ptr failure) {
        forget(id);
        const locked_change guard(*this);
        report_taken();
        progress_.abort(std::nullopt, id, std::move(failure));
    }

    /// The owners of the buffers may need them back before they can go on.
    void release_held_buffers() {
        for (auto next = files_.begin(); next != files_.end();) {
            with_file((next++)->first, [](channel_file<Use>& file) { file.flush(); });
        }
    }

    /// Drops the files of checkpoints that have ended, and seals those that are whole.
    void review() {
        for (auto next = files_.begin(); next != files_.end();) {
            if (const checkpoint_id id = (next++)->first; !stop_if_pending(id)) forget(id);
        }
        while (const auto due = next_to_seal()) seal(*due);
    }

    static std::exception_ptr executor_is_closed() {
        return make_failure(errc::executor_closed,
                            "channel state cannot be written: its executor is closed");
    }

    /// The turn goes on, to release what is queued, but writes nothing.
    void fail_all() {
        while (!files_.empty()) forget(files_.begin()->first);
        const locked_change guard(*this);
        progress_.fail_all(executor_is_closed());
    }

    void seal(const sealable& due) {
        deferred<std::vector<channel_state>, Use> states;
        with_file(due.id, [&](channel_file<Use>& file) {
            for (const std::size_t member : due.out) file.drop(member);
            states = file.seal();
        });
        forget(due.id);
        {
            const locked_change guard(*this);
            report_taken();  // a subtask that gets its result must find its room free
            progress_.deliver(due.id, states);
        }
        // The states that are left belong to subtasks that failed while the file was being sealed.
        for (const channel_state& unwanted : states) call_or_report([&] { unwanted.discard(); });
    }

    std::optional<std::stop_token> stop_if_pending(checkpoint_id id) {
        const std::lock_guard lock(mutex_);
        return progress_.stop_if_pending(id);
    }

    std::optional<sealable> next_to_seal() {
        const std::lock_guard lock(mutex_);
        return progress_.next_to_seal();
    }

    [[gnu::noinline]] void report_taken_and_wake() {
        const locked_change guard(*this);
        report_taken();
    }

    void report_taken() {
        for (const std::size_t member : unreported_) {
            members_[member]->sender.set_taken(counts_[member].taken);
            counts_[member].is_reported = true;
        }
        unreported_.clear();
        reported_ = total_;
        this->serve_waiting_members();
    }

    std::shared_ptr<const writer_setup> setup_;
    std::optional<writer_queue<Use>>
        queue_;  // made by the first join, once the waker can point here

    // These belong to the turn that is running.
    alignas(cache_gap) std::vector<taken_count> counts_;  // by member
    deferred<std::vector<std::size_t>, Use> unreported_;  // so that a quiet member costs nothing
    std::uint64_t total_ = 0;
    std::uint64_t reported_ = 0;  // how much of that the members know of
    bool is_dropped_ = false;
    std::map<checkpoint_id, channel_file<Use>> files_;  // several, if subtasks are ahead of others
    std::optional<checkpoint_id> selected_id_;
    channel_file<Use>* selected_ = nullptr;  // null if that checkpoint has ended
};

}  // namespace tidegate::detail
