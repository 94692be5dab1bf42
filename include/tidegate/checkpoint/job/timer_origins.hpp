// Works out which record or watermark fired a timer, as that is where its results belong.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <utility>

#include <tidegate/checkpoint/job/result_merge.hpp>

namespace tidegate::detail {

class timer_origins {
public:
    void on_watermark_submitted(stream_position position, event_time time) {
        watermarks_.push_back({position, time});
    }
    void on_watermark_finished() { watermarks_.pop_front(); }

    /// A timer that is due when it is set fires at once, so its results follow its setter's.
    void on_set_due(const std::string& key, event_time time, const result_origin& setter) {
        set_due_[{key, time}] = {setter.position, std::max(time, setter.time)};
    }

    void on_deleted(const std::string& key, event_time time) {
        if (!set_due_.empty()) set_due_.erase({key, time});
    }

    result_origin on_fired(const std::string& key, event_time time) {
        if (!set_due_.empty()) {
            if (const auto due = set_due_.extract({key, time})) return due.mapped();
        }
        const auto first = std::ranges::lower_bound(watermarks_, time, {}, &result_origin::time);
        if (first == watermarks_.end()) raise(errc::damaged, "a restored timer is overdue");
        return {first->position, time};
    }

private:
    std::deque<result_origin> watermarks_;  // unfinished ones, which rise
    std::map<std::pair<std::string, event_time>, result_origin> set_due_;
};

}  // namespace tidegate::detail
