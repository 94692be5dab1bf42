// Writers on memory, and buffers that count how often they come back.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <deque>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/channel.hpp>

namespace test {

/// Spoils a buffer when it comes back, so that a later read shows in the restored bytes.
class counting_pool {
public:
    tidegate::buffer lend(std::string text) {
        const std::lock_guard lock(mutex_);
        loan& lent = loans_.emplace_back(std::move(text));
        return {std::as_bytes(std::span(lent.text)), &take_back, &lent};
    }

    std::vector<tidegate::buffer> lend_all(const std::vector<std::string>& texts) {
        std::vector<tidegate::buffer> lent;
        lent.reserve(texts.size());
        for (const std::string& text : texts) lent.push_back(lend(text));
        return lent;
    }

    /// How many buffers have not come back exactly once.
    [[nodiscard]] std::ptrdiff_t out() const {
        const std::lock_guard lock(mutex_);
        return std::ranges::count_if(loans_, [](const loan& each) { return each.returns != 1; });
    }

private:
    struct loan {
        explicit loan(std::string lent) : text(std::move(lent)) {}

        std::string text;
        std::atomic<int> returns{0};
    };

    static void take_back(void* context, tidegate::const_bytes /*bytes*/) noexcept {
        loan& lent = *static_cast<loan*>(context);
        std::ranges::fill(lent.text, '!');
        ++lent.returns;
    }

    mutable std::mutex mutex_;
    std::deque<loan> loans_;
};

using saved = tidegate::future<tidegate::channel_state>;

inline void finish(tidegate::channel_state_writer& writer, tidegate::checkpoint_id id) {
    writer.finish_input(id);
    writer.finish_output(id);
}

/// Each channel's data in the order of the handles, as in "in0:abc out2:de".
inline std::string contents(const tidegate::channel_state& state) {
    std::deque<std::string> texts;
    std::vector<tidegate::channel_sink> sinks;
    for (const auto side : {tidegate::channel_side::input, tidegate::channel_side::output}) {
        for (const tidegate::channel_handle& handle : state.handles(side)) {
            std::string& text =
                texts.emplace_back(side == tidegate::channel_side::input ? "in" : "out");
            text += std::to_string(handle.channel.index) + ':';
            sinks.push_back({side, handle.channel, [&text](tidegate::const_bytes bytes) {
                                 text += tidegate::detail::bytes_as_text(bytes);
                             }});
        }
    }
    tidegate::channel_state_reader reader;
    reader.add(state, std::move(sinks));
    reader.restore();
    std::string all;
    for (const std::string& text : texts) all += (all.empty() ? "" : " ") + text;
    return all;
}

}  // namespace test
