// A worker process: runs maps and reduces, and in a local shuffle holds partitions in its memory.
#pragma once

#include <csignal>
#include <cstddef>
#include <exception>
#include <set>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <tidegate/shuffle.hpp>

#include "shuffle_job/messages.hpp"
#include "support/interrupt.hpp"
#include "support/storage.hpp"

namespace shuffle_job {

class worker {
public:
    worker(const std::string& shuffle, std::stop_token stop)
        : files_(is_local(shuffle) ? tidegate::memory_file_system{}
                                   : support::file_system_for(shuffle)),
          stop_(std::move(stop)) {}

    reply answer(const request& asked) {
        for (const tidegate::partition_descriptor& each : asked.partitions) {
            if (!each.holder) external_files_.insert(each.location);
        }
        try {
            return {.list = perform(asked)};
        } catch (const std::exception& failure) {
            return {.failure = failure.what(),
                    .lost = tidegate::lost_partition_of(std::current_exception())};
        }
    }

    /// With the coordinator gone, nobody else knows of these files.
    void remove_external_files() const {
        for (const std::string& path : external_files_) files_.remove(path);
    }

private:
    static constexpr std::size_t most_words_in_a_map = std::size_t{1} << 18U;

    std::string perform(const request& asked) {
        switch (asked.wanted) {
            case action::map:
                map(asked);
                break;
            case action::fetch:
                return fetch(asked);
            case action::gather:
                add_list(gathered_for(asked), std::as_bytes(std::span(asked.list)));
                break;
            case action::reduce:
                return reduce(asked);
            case action::serve:
                held_.serve(asked.notice).get();
                break;
        }
        return {};
    }

    void map(const request& asked) {
        const tidegate::partition_descriptor output = locate(asked.partitions.at(0));
        if (output.holder) held_.begin(output.id);
        tidegate::partition_writer writer(files_, output, asked.reducers, {.stop = stop_});
        word_counts counts;
        const auto write_counts = [&] {
            std::vector<tidegate::byte_writer> lists(asked.reducers);
            for (const auto& [word, count] : std::exchange(counts, {})) {
                put_count(lists[word_hash{}(word) % lists.size()], word, count);
            }
            for (std::size_t i = 0; i < lists.size(); ++i) writer.write(i, lists[i].bytes());
        };
        for_each_word(worker_text, asked.text, stop_, [&](std::string_view word) {
            add(counts, word, 1);
            if (counts.size() == most_words_in_a_map) write_counts();
        });
        write_counts();
        writer.commit();
        if (output.holder) held_.finish(output.id).get();
    }

    std::string fetch(const request& asked) const {
        std::string list;
        for_each_block(asked, [&](tidegate::const_bytes block) {
            list.append(reinterpret_cast<const char*>(block.data()), block.size());
        });
        return list;
    }

    std::string reduce(const request& asked) {
        word_counts counts = std::exchange(gathered_for(asked), {});
        for_each_block(asked, [&](tidegate::const_bytes block) { add_list(counts, block); });
        return sorted_list(counts);
    }

    template <std::invocable<tidegate::const_bytes> OnBlock>
    void for_each_block(const request& asked, OnBlock on_block) const {
        for (const tidegate::partition_descriptor& input : asked.partitions) {
            tidegate::partition_reader reader(files_, locate(input), asked.reducer,
                                              {.stop = stop_});
            while (const auto block = reader.next()) {
                check_stop(stop_);
                on_block(*block);
            }
        }
    }

    /// What an attempt that failed had gathered must not count for the next.
    word_counts& gathered_for(const request& asked) {
        if (std::exchange(gathering_attempt_, asked.attempt) != asked.attempt) gathered_.clear();
        return gathered_;
    }

    [[nodiscard]] tidegate::partition_descriptor locate(
        const tidegate::partition_descriptor& partition) const {
        return partition.holder ? held_.locate(partition) : partition;
    }

    tidegate::any_file_system files_;
    std::stop_token stop_;
    tidegate::worker_partitions held_{tidegate::inline_executor{}, files_, "held"};
    std::set<std::string> external_files_;
    word_counts gathered_;
    std::uint32_t gathering_attempt_ = 0;
};

inline void terminate_with_coordinator() {
    if (::prctl(PR_SET_PDEATHSIG, SIGTERM) != 0) throw_errno("watch the coordinator");
    // It may have died before that call, and left a request in the socket.
    pollfd hang_up{worker_socket, 0, 0};
    if (::poll(&hang_up, 1, 0) > 0) ::kill(::getpid(), SIGTERM);
}

/// Answers requests until the coordinator is gone. SIGINT and SIGTERM stop the one under way.
inline void serve(const std::string& shuffle) {
    std::signal(SIGHUP, SIG_IGN);  // the coordinator dies of it, and this process then tidies up
    const support::interrupt_watch interrupt;
    terminate_with_coordinator();
    worker self(shuffle, interrupt.token());
    try {
        for (;;) {
            const reply answer = self.answer(receive_message<request>(worker_socket));
            if (interrupt.token().stop_requested()) break;
            send_message(worker_socket, answer);
        }
        // The coordinator now takes this worker for lost and kills it, unless it is gone itself.
        ::shutdown(worker_socket, SHUT_WR);
        for (;;) (void)receive_message<request>(worker_socket);
    } catch (const peer_gone&) {
        self.remove_external_files();
    }
}

}  // namespace shuffle_job
