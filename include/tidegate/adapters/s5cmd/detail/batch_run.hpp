// Takes one batch through s5cmd: checks each request, copies, and verifies what s5cmd reports.
#pragma once

#include <cerrno>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <sys/stat.h>

#include <tidegate/adapters/s5cmd/detail/commands.hpp>
#include <tidegate/adapters/s5cmd/detail/error_codes.hpp>
#include <tidegate/adapters/s5cmd/detail/program.hpp>
#include <tidegate/adapters/s5cmd/detail/replies.hpp>
#include <tidegate/adapters/s5cmd/detail/staging_area.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>
#include <tidegate/files/file_copier.hpp>

namespace tidegate::detail::s5cmd {

class batch_run {
public:
    batch_run(const program& tool, copy_batch& batch)
        : program_(tool), batch_(batch), staging_(batch.options()) {}

    void run() && {
        for (std::size_t i = 0; i < batch_.requests().size() && !stopped(); ++i) {
            attempt(i, [&] { prepare(i); });
        }
        ask(heads_, [&](const transfer& each, const reply& said) { enqueue(each.index, said); });
        ask(copies_, [&](const transfer& each, const reply& said) { finish(each, said.size); });
        ask(rechecks_, [&](const transfer& each, const reply& said) { recheck(each, said); });
    }

private:
    struct transfer {
        std::size_t index;
        command order;
        std::optional<reply> source{};  // as it was before the copy; not asked for most downloads
        std::string staged{};           // where a download waits for its recheck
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
        if (is_local_path(source)) return enqueue(index, {.size = local_size(source)});
        // A copy within S3 will report no size, and a download in ranges no version.
        if (!is_local_path(destination) || size.value_or(0) > download_range_size) {
            return heads_.push_back({index, head_command(source)});
        }
        const std::string staged = staging_.reserve(destination);
        copies_.push_back({index, size ? copy_command(source, staged, true)
                                       : undivided_download_command(source, staged)});
    }

    // Nothing can be staged in S3, so the size is checked before the destination is touched.
    void enqueue(std::size_t index, const reply& source) {
        check_declared_size(request_at(index), source.size);
        copies_.push_back({index, command_for(request_at(index), source.size), source});
    }

    command command_for(const copy_request& request, std::uint64_t size) {
        if (is_local_path(request.destination)) {
            return copy_command(request.source, staging_.reserve(request.destination), true);
        }
        const bool overwrite = batch_.options().overwrite;
        return is_local_path(request.source)
                   ? copy_command(request.source, request.destination, overwrite)
                   : copy_within_store_command(request.source, request.destination, overwrite,
                                               size);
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
            if (!done.source) return publish(done.index, done.order.subject, reported);
            return rechecks_.push_back(
                {done.index, head_command(request.source), done.source, done.order.subject});
        }
        const std::uint64_t size = done.source->size;
        if (is_local_path(request.source) && reported != size) {
            fail(done.index, errc::source_changed,
                 "it had " + std::to_string(size) + " bytes, but s5cmd sent " +
                     std::to_string(reported));
        }
        batch_.succeeded(done.index, size);
    }

    void recheck(const transfer& done, const reply& source) {
        if (source.etag != done.source->etag || source.size != done.source->size) {
            fail(done.index, errc::source_changed, "the source changed while it was being read");
        }
        publish(done.index, done.staged, source.size);
    }

    void publish(std::size_t index, const std::string& staged, std::uint64_t size) {
        staging_.publish(staged, request_at(index).destination, size);
        batch_.succeeded(index, size);
    }

    /// Runs the commands, passes on each good reply, and fails the other requests.
    template <std::invocable<const transfer&, const reply&> Proceed>
    void ask(const std::vector<transfer>& transfers, Proceed proceed) {
        if (transfers.empty() || stopped()) return;
        std::vector<command> commands;
        commands.reserve(transfers.size());
        for (const transfer& each : transfers) commands.push_back(each.order);
        const transcript said = program_.run(commands, batch_.options().stop);

        const bool interrupted = stopped();  // then our own signal caused its errors
        std::vector<std::size_t> unanswered;
        for (const transfer& each : transfers) {
            const auto& answer = said.answers.to(each.order.subject);
            if (!answer ||
                (answer->error && (interrupted || is_echo_of_stall(*answer->error, said)))) {
                unanswered.push_back(each.index);
                continue;
            }
            attempt(each.index, [&] {
                if (answer->error) fail_with_message(each.index, *answer->error, said);
                proceed(each, *answer);
            });
        }
        if (interrupted) return;
        // Last, so that a failure with a known cause is the one that is reported.
        for (const std::size_t index : unanswered)
            attempt(index, [&] { fail_unanswered(index, said); });
    }

    // Stopping a stalled s5cmd makes it report errors, which would hide the stall.
    static bool is_echo_of_stall(const std::string& message, const transcript& said) {
        return said.end.stalled && code_for_message(message) == errc::io_error;
    }

    [[noreturn]] void fail_with_message(std::size_t index, const std::string& message,
                                        const transcript& said) const {
        fail(index, code_for_message(message), "s5cmd: " + said.variables.quotable(message));
    }

    [[noreturn]] void fail_unanswered(std::size_t index, const transcript& said) const {
        std::string cause = "s5cmd " + said.end.text + " without reporting on it";
        if (const std::string& line = said.answers.stray_line(); !line.empty()) {
            cause += "; it said: " + said.variables.quotable(line);
        }
        fail(index, errc::io_error, cause);
    }

    const program& program_;
    copy_batch& batch_;
    staging_area staging_;
    std::vector<transfer> heads_;  // until the size and version of their source are known
    std::vector<transfer> copies_;
    std::vector<transfer> rechecks_;  // downloads in ranges, until their source is seen unchanged
};

}  // namespace tidegate::detail::s5cmd
