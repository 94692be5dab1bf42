// Takes one batch through s5cmd: checks each request, copies, and believes only what adds up.
#pragma once

#include <cerrno>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <sys/stat.h>

#include <tidegate/adapters/s5cmd/commands.hpp>
#include <tidegate/adapters/s5cmd/error_codes.hpp>
#include <tidegate/adapters/s5cmd/program.hpp>
#include <tidegate/adapters/s5cmd/replies.hpp>
#include <tidegate/adapters/s5cmd/staging_area.hpp>
#include <tidegate/files/file_copier.hpp>
#include <tidegate/files/posix_file.hpp>

namespace tidegate::detail::s5cmd {

class batch_run {
public:
    batch_run(const program& tool, copy_batch& batch)
        : program_(tool), batch_(batch), staging_(batch.options()) {}

    void run() && {
        for (std::size_t i = 0; i < batch_.requests().size() && !stopped(); ++i) {
            attempt(i, [&] { prepare(i); });
        }
        ask(heads_,
            [&](const transfer& each, std::uint64_t size) { enqueue_sized(each.index, size); });
        ask(copies_, [&](const transfer& each, std::uint64_t size) { finish(each, size); });
    }

private:
    struct transfer {
        std::size_t index;
        command order;
        std::uint64_t source_size = 0;  // unknown for a download
    };

    [[nodiscard]] bool stopped() const noexcept { return batch_.options().stop.stop_requested(); }

    [[nodiscard]] const copy_request& request_at(std::size_t index) const noexcept {
        return batch_.requests()[index];
    }

    template <std::invocable Step>
    void attempt(std::size_t index, Step step) {
        if (auto done = result<void>::of(step); !done) {
            batch_.failed(index, std::move(done).failure());
        }
    }

    [[noreturn]] void fail(std::size_t index, errc code, const std::string& cause) const {
        const copy_request& request = request_at(index);
        raise_about(code, "copy '" + request.source + "' to", request.destination, cause);
    }

    void prepare(std::size_t index) {
        const auto& [source, destination, size] = request_at(index);
        if (!can_carry(source, destination)) {
            fail(index, errc::invalid_argument, "s5cmd cannot take this pair of names");
        }
        if (is_local_path(destination)) {
            copies_.push_back({index, copy_command(source, staging_.reserve(destination), true)});
        } else if (is_local_path(source)) {
            enqueue_sized(index, local_size(source));
        } else {
            heads_.push_back({index, head_command(source)});  // the copy will report no size
        }
    }

    // Nothing can be staged in S3, so the size is checked before the destination is touched.
    void enqueue_sized(std::size_t index, std::uint64_t size) {
        const copy_request& request = request_at(index);
        check_declared_size(request, size);
        copies_.push_back(
            {index, copy_command(request.source, request.destination, batch_.options().overwrite),
             size});
    }

    static std::uint64_t local_size(const std::string& path) {
        struct stat status {};
        if (::stat(path.c_str(), &status) != 0) {
            raise_errno(is_absence(errno) ? ENOENT : errno, "open", path);
        }
        check_regular(status, "open", path);
        return static_cast<std::uint64_t>(status.st_size);
    }

    void finish(const transfer& done, std::uint64_t reported) {
        const copy_request& request = request_at(done.index);
        if (is_local_path(request.destination)) {
            check_declared_size(request, reported);
            staging_.publish(done.order.subject, request.destination, reported);
            return batch_.succeeded(done.index, reported);
        }
        if (is_local_path(request.source) && reported != done.source_size) {
            fail(done.index, errc::source_changed,
                 "it had " + std::to_string(done.source_size) + " bytes, but s5cmd sent " +
                     std::to_string(reported));
        }
        batch_.succeeded(done.index, done.source_size);
    }

    /// Runs the commands, passes on the size in each good reply, and fails the other requests.
    template <std::invocable<const transfer&, std::uint64_t> Proceed>
    void ask(const std::vector<transfer>& transfers, Proceed proceed) {
        if (transfers.empty() || stopped()) return;
        std::vector<command> commands;
        commands.reserve(transfers.size());
        for (const transfer& each : transfers) commands.push_back(each.order);
        const transcript said = program_.run(commands, batch_.options().stop);

        const bool interrupted = stopped();  // then its errors are only the echo of our signal
        for (const transfer& each : transfers) {
            const auto& answer = said.answers.to(each.order.subject);
            if (!answer || (answer->error && interrupted)) continue;
            attempt(each.index, [&] {
                if (answer->error) fail_with_message(each.index, *answer->error);
                proceed(each, answer->size);
            });
        }
        // Last, so that a failure with a known cause is the one that is reported.
        for (const transfer& each : transfers) {
            if (interrupted || said.answers.to(each.order.subject)) continue;
            attempt(each.index, [&] { fail_unanswered(each.index, said); });
        }
    }

    [[noreturn]] void fail_with_message(std::size_t index, const std::string& message) const {
        fail(index, code_for_message(message), "s5cmd: " + program_.quotable(message));
    }

    [[noreturn]] void fail_unanswered(std::size_t index, const transcript& said) const {
        std::string cause = "s5cmd " + said.ending + " without reporting on it";
        if (const std::string& line = said.answers.stray_line(); !line.empty()) {
            cause += "; it said: " + program_.quotable(line);
        }
        fail(index, errc::io_error, cause);
    }

    const program& program_;
    copy_batch& batch_;
    staging_area staging_;
    std::vector<transfer> heads_;  // copies within S3, until their size is known
    std::vector<transfer> copies_;
};

}  // namespace tidegate::detail::s5cmd
