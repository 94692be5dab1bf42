// A one-line progress bar on stderr, drawn only if that is a terminal.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <string>

#include <unistd.h>

namespace support {

class progress_bar {
public:
    progress_bar() = default;
    progress_bar(const progress_bar&) = delete;
    progress_bar& operator=(const progress_bar&) = delete;
    ~progress_bar() { clear(); }

    [[nodiscard]] static bool is_visible() { return isatty(STDERR_FILENO) != 0; }

    /// `share` is from 0 to 1. Redraws at most ten times a second.
    void show(double share, const std::string& note) {
        const auto now = std::chrono::steady_clock::now();
        if (drawn_ && now - drawn_at_ < std::chrono::milliseconds(100)) return;
        drawn_ = true;
        drawn_at_ = now;
        share = std::clamp(share, 0.0, 1.0);
        const std::string done(static_cast<std::size_t>(share * width), '#');
        std::fprintf(stderr, "\r[%-*s] %3.0f%%  %s\x1b[K", width, done.c_str(), 100 * share,
                     note.c_str());
    }

    void clear() {
        if (drawn_) std::fputs("\r\x1b[K", stderr);
        drawn_ = false;
    }

private:
    static constexpr int width = 30;

    bool drawn_ = false;
    std::chrono::steady_clock::time_point drawn_at_;
};

}  // namespace support
