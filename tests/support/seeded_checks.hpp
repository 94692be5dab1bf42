// What the seeded tests of flows and of keyed_job both check across the lives of a job.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include <tidegate/flow.hpp>

#include "support/insist.hpp"

namespace seeded {

inline void check_is_planted(const std::string& failure) {
    insist(failure.find("simulated fault") != std::string::npos,
           "the test caused this: " + failure);
}

/// Checks that each life of a job resumes from the last checkpoint of the lives before it.
class restart_watch {
public:
    tidegate::job_options watched(tidegate::job_options options) {
        options.on_start = [this, subtasks = options.subtasks](const auto& from) {
            const tidegate::checkpoint_id id = from.checkpoint ? from.checkpoint->id : 0;
            insist(id >= last_.id && from.damaged.empty(), "it resumes from its last checkpoint");
            rescaled_queued_records |=
                id == last_.id && last_.channel_bytes > 0 && subtasks != last_subtasks_;
        };
        options.on_checkpoint = [this, subtasks = options.subtasks](const auto& report) {
            if (last_subtasks_ != 0 && last_subtasks_ != subtasks) ++rescales;
            last_ = report;
            last_subtasks_ = subtasks;
        };
        return options;
    }

    /// Whether a life ended with queued records in its checkpoint, and the next was rescaled.
    bool rescaled_queued_records = false;
    /// The checkpoints that had another number of subtasks than the one before.
    std::uint64_t rescales = 0;

private:
    tidegate::checkpoint_report last_;
    std::size_t last_subtasks_ = 0;
};

}  // namespace seeded
