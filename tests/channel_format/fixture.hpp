// Writes channel state into memory, remembers what each channel was given, and reads it back.
#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/channel/channel_state_reader.hpp>
#include <tidegate/channel/detail/writer/channel_file.hpp>
#include <tidegate/channel/stored_channel_state.hpp>
#include <tidegate/files/file_contents.hpp>
#include <tidegate/files/memory_file_system.hpp>

namespace test {

using tidegate::channel_side;
using tidegate::channel_state;
using tidegate::const_bytes;
using tidegate::errc;
using tidegate::file_step;
using channel_file = tidegate::detail::channel_file<>;
using tidegate::detail::channel_file_options;

inline constexpr auto input = channel_side::input;
inline constexpr auto output = channel_side::output;

/// By member, side and channel index.
using channel_contents =
    std::map<std::tuple<std::size_t, channel_side, std::uint32_t>, std::string>;

inline std::exception_ptr failure_of(const std::function<void()>& work) {
    try {
        work();
    } catch (...) {
        return std::current_exception();
    }
    return nullptr;
}

inline std::error_code code_from(const std::function<void()>& work) {
    return tidegate::error_code_of(failure_of(work));
}

/// State `i` is taken for member `i`.
inline channel_contents restore(const std::vector<channel_state>& states,
                                tidegate::channel_reader_options options = {}) {
    channel_contents found;
    tidegate::channel_state_reader reader(std::move(options));
    for (std::size_t member = 0; member < states.size(); ++member) {
        std::vector<tidegate::channel_sink> sinks;
        for (const channel_side side : {input, output}) {
            for (const tidegate::channel_handle& handle : states[member].handles(side)) {
                std::string& text = found[{member, side, handle.channel.index}];
                sinks.push_back({side, handle.channel, [&text](const_bytes data) {
                                     text += tidegate::detail::bytes_as_text(data);
                                 }});
            }
        }
        reader.add(states[member], std::move(sinks));
    }
    reader.restore();
    return found;
}

struct channel_rig {
    channel_rig() { fail_at({}); }

    /// Steps are counted whether or not one is to fail.
    void fail_at(std::optional<file_step> failing) {
        files.set_fault([this, failing](file_step step, const std::string&) {
            ++steps[step];
            if (step == failing) throw tidegate::error(errc::io_error, "the disk broke");
        });
    }

    channel_file open(std::size_t members, channel_file_options options = {.inline_below = 0}) {
        written.clear();
        return {files, "dir", 7, members, std::move(options)};
    }

    void add(channel_file& file, std::size_t member, channel_side side, std::uint32_t index,
             const std::string& text) {
        if (!text.empty()) written[{member, side, index}] += text;
        ++lent;
        const auto* memory = new char[text.size()];
        text.copy(const_cast<char*>(memory), text.size());
        file.append(member, side, {0, index},
                    {std::as_bytes(std::span(memory, text.size())), *this});
    }

    /// Frees the memory, so that a sanitizer sees a late use or a second release.
    void release(const_bytes bytes) {
        --lent;
        delete[] reinterpret_cast<const char*>(bytes.data());
    }

    /// Three members with a few bytes each, in a file.
    std::vector<channel_state> write_small(channel_file_options options = {.inline_below = 0}) {
        channel_file file = open(3, std::move(options));
        add(file, 1, output, 2, "out ");
        add(file, 0, input, 0, "first");
        add(file, 2, input, 300, "third");
        add(file, 1, input, 2, "in");
        add(file, 1, output, 2, "again");
        return file.seal();
    }

    void replace(const std::string& path, const std::string& bytes) const {
        tidegate::write_file(files, path, bytes, {.overwrite = true});
    }

    [[nodiscard]] std::size_t file_count() const { return files.list("").size(); }

    tidegate::memory_file_system files;
    std::map<file_step, int> steps;
    channel_contents written;
    int lent = 0;
};

}  // namespace test
