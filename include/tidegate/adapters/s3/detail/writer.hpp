// An object as a `file_writer`: one PUT if it is small, or else a part at a time.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <utility>

#include <tidegate/adapters/s3/detail/client.hpp>
#include <tidegate/adapters/s3/detail/part_buffer.hpp>
#include <tidegate/adapters/s3/detail/target_object.hpp>
#include <tidegate/core/unread_failure.hpp>

namespace tidegate::detail::s3 {

/// After a commit or a failure it is spent, so that a file with a gap can never be committed.
class writer {
public:
    writer(std::shared_ptr<client> through, object_name name, const write_options& options)
        : client_(std::move(through)),
          target_(std::make_unique<target_object>(std::move(name), options.overwrite)),
          stop_(options.stop) {}

    writer(writer&&) = default;
    writer& operator=(writer&&) = delete;

    ~writer() {
        if (const std::exception_ptr failure = abandon()) report_unread(failure);
    }

    void write(std::span<const const_bytes> pieces) {
        guarded([&] {
            for (const const_bytes piece : pieces) append(piece);
        });
    }

    void commit() {
        guarded([&] {
            if (target_->begun()) send_part();
            perform(target_->begun() ? target_->complete() : target_->put(buffer_.contents()));
            if (std::optional<request> check = target_->check_who_wrote())
                perform(std::move(*check));
            if (target_->must_start_over()) target_->raise_conflict();  // the parts are not kept
        });
        target_.reset();
        buffer_ = {};
    }

private:
    // A full part waits for one more byte, so the last part is never empty.
    void append(const_bytes bytes) {
        while (!bytes.empty()) {
            if (room() == 0) send_part();
            const std::size_t count = std::min<std::uint64_t>(bytes.size(), room());
            buffer_.append(bytes.first(count));
            bytes = bytes.subspan(count);
        }
    }

    [[nodiscard]] std::uint64_t room() const noexcept {
        return stream_part_size(target_->parts_started(), client_->options().part_size) -
               buffer_.size();
    }

    void send_part() {
        if (!target_->begun()) perform(target_->begin());
        perform(target_->put_part(buffer_.contents()));
        buffer_.clear();
    }

    void perform(request asked) { client_->perform(std::move(asked), stop_); }

    void guarded(std::invocable auto step) {
        if (!target_) raise(errc::no_state, "this S3 writer has committed or failed already");
        try {
            throw_if_stopped(stop_);
            step();
        } catch (...) {
            const std::exception_ptr undoing = abandon();
            if (undoing) rethrow(with_failed_undo(std::current_exception(), undoing));
            throw;
        }
    }

    std::exception_ptr abandon() noexcept {
        std::optional<request> abort = target_ ? target_->abort() : std::nullopt;
        target_.reset();
        return abort ? client_->tidy(std::move(*abort), stop_) : nullptr;
    }

    std::shared_ptr<client> client_;
    std::unique_ptr<target_object> target_;
    std::stop_token stop_;
    part_buffer buffer_;
};

}  // namespace tidegate::detail::s3
