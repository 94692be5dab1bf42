// The rules for which changes of a type leave its stored bytes readable.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include <tidegate/core/detail/codec/shape_syntax.hpp>
#include <tidegate/core/detail/on_use.hpp>

namespace tidegate::detail {

template <class = on_use>
class shape_comparison {
public:
    shape_comparison(std::string_view stored, std::string_view now) : stored_(stored), now_(now) {}

    [[nodiscard]] bool can_read() && {
        if (!stored_.is_valid() || !now_.is_valid()) return false;
        waiting_.push_back({0, 0});
        while (!waiting_.empty()) {
            const counterparts next = waiting_.back();
            waiting_.pop_back();
            if (!compare(next)) return false;
        }
        return true;
    }

private:
    struct counterparts {
        std::size_t stored;
        std::size_t now;
    };

    /// Whether both are integers of one sign, and `now` has more bits.
    static bool has_widened(std::string_view stored, std::string_view now) {
        const unsigned bits = bits_of_integer(stored);
        return bits != 0 && bits < bits_of_integer(now) && stored[0] == now[0];
    }

    /// Compares the two parts themselves, and leaves what they hold waiting.
    bool compare(counterparts at) {
        const auto& stored = stored_[at.stored];
        const auto& now = now_[at.now];
        if (stored.word == "outer") return follow_once({stored.parts[0], at.now});
        if (now.word == "outer") return follow_once({at.stored, now.parts[0]});
        if (stored.word == "opaque") return now.word == "opaque" || now.word == "codec";
        // A declared shape counts as what it declares.
        if (stored.word == "codec") return compare({stored.parts[0], at.now});
        if (now.word == "codec") return compare({at.stored, now.parts[0]});

        if (stored.word != now.word && !has_widened(stored.word, now.word)) return false;
        if (stored.parts.size() != now.parts.size()) return false;
        for (std::size_t index = 0; index < stored.parts.size(); ++index) {
            const counterparts held{stored.parts[index], now.parts[index]};
            const std::string_view name = stored_[held.stored].name;
            if (!name.empty() && name != now_[held.now].name) return false;
            waiting_.push_back(held);
        }
        return true;
    }

    /// A recursive shape leads back to the same two parts, which can show no new difference.
    bool follow_once(counterparts to) {
        for (const counterparts& earlier : followed_) {
            if (earlier.stored == to.stored && earlier.now == to.now) return true;
        }
        followed_.push_back(to);
        waiting_.push_back(to);
        return true;
    }

    parsed_shape<> stored_;
    parsed_shape<> now_;
    std::vector<counterparts> waiting_;
    std::vector<counterparts> followed_;
};

}  // namespace tidegate::detail
