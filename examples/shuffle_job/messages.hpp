// What the coordinator and a worker say to each other over their socket: a request, then a reply.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <sys/socket.h>

#include <tidegate/core/field_names.hpp>
#include <tidegate/shuffle.hpp>

#include "shuffle_job/posix.hpp"
#include "shuffle_job/words.hpp"

namespace shuffle_job {

/// A worker is this program again, with this flag and the value of --shuffle, and these open.
inline constexpr const char* worker_flag = "--serve-coordinator";
inline constexpr int worker_socket = 0;
inline constexpr int worker_text = 3;

inline bool is_local(std::string_view shuffle) { return shuffle == "local"; }

enum class action : std::uint8_t {
    map,     ///< Count the words of `text` into `partitions[0]`, in `reducers` subpartitions.
    fetch,   ///< Answer with subpartition `reducer` of `partitions`, which this worker holds.
    gather,  ///< Keep `list`, which another worker has answered with, for the next reduce.
    reduce,  ///< Answer with the sorted sum of what was gathered and `reducer` of `partitions`.
    serve,   ///< Pass `notice` to this worker's partitions.
};

struct request {
    action wanted = action::map;
    std::vector<tidegate::partition_descriptor> partitions{};
    split text{};
    std::uint32_t reducers = 0;
    std::uint32_t reducer = 0;
    std::uint32_t attempt = 0;
    std::string list{};
    tidegate::worker_request notice{};

    TIDEGATE_FIELDS(wanted, partitions, text, reducers, reducer, attempt, list, notice);
};

struct reply {
    std::string list{};
    std::optional<std::string> failure{};
    std::optional<tidegate::partition_id> lost{};  ///< The partition that the failure is about.

    TIDEGATE_FIELDS(list, failure, lost);
};

struct peer_gone : std::runtime_error {
    peer_gone() : std::runtime_error("a worker process has ended") {}
};

inline void send_bytes(int socket, tidegate::const_bytes bytes) {
    while (!bytes.empty()) {
        const auto sent =
            uninterrupted([&] { return ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL); });
        if (sent < 0) throw peer_gone();
        bytes = bytes.subspan(static_cast<std::size_t>(sent));
    }
}

/// The size is believed only as the bytes arrive.
inline std::string receive_bytes(int socket, std::size_t size) {
    std::string bytes;
    for (std::size_t done = 0; done < size;) {
        if (done == bytes.size()) bytes.resize(std::min(size, 2 * done + (1U << 20U)));
        const auto got =
            uninterrupted([&] { return ::recv(socket, &bytes[done], bytes.size() - done, 0); });
        if (got <= 0) throw peer_gone();
        done += static_cast<std::size_t>(got);
    }
    return bytes;
}

template <tidegate::encodable Message>
void send_message(int socket, const Message& message) {
    const std::string body = tidegate::encode(message);
    tidegate::byte_writer size;
    size.put_word(body.size());
    send_bytes(socket, size.bytes());
    send_bytes(socket, std::as_bytes(std::span(body)));
}

template <tidegate::encodable Message>
Message receive_message(int socket) {
    const std::string size = receive_bytes(socket, sizeof(std::uint64_t));
    return tidegate::decode<Message>(
        receive_bytes(socket, tidegate::byte_reader(std::as_bytes(std::span(size))).get_word()));
}

}  // namespace shuffle_job
