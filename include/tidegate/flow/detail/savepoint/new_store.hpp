// Publishes the one checkpoint of a directory that has none: a savepoint, or a new job's first.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/detail/store/manifest_log.hpp>
#include <tidegate/flow/detail/savepoint/calls.hpp>

namespace tidegate::detail {

/// It blocks. Until `publish` has returned, the directory has no checkpoint, and the next attempt
/// removes what this one has left.
template <class Use = on_use>
class new_store {
public:
    new_store(const storage_site& site, const std::vector<job_setting>& settings)
        : where{site.files, {}, site.copiers, site.stop},
          log_(std::make_shared<manifest_log<Use>>(directory_of(site), keep_newest{})) {
        const auto refuse_if_used = [&](const found_checkpoint<Use>& found) {
            if (!found.point.checkpoint) return;
            raise(errc::already_exists, "'" + site.directory + "' has a checkpoint already");
        };
        refuse_if_used(log_->latest());
        const found_checkpoint<Use> claimed = log_->claim({.settings = settings}, {});
        refuse_if_used(claimed);
        log_->resume_from(claimed);
        where.directory = claimed.point.state_directory;
        where.store_id = claimed.point.store_id;
        where.confirm_writer = [log = log_, unlisted = directory_of(site)] {
            auto directory = unlisted;
            log->own_claim().check(directory);
        };
    }

    void publish(checkpoint_manifest checkpoint) {
        log_->publish(std::move(checkpoint));
        log_->sweep();  // of attempts that lost a race with the source's job
    }

    snapshot_location where;

private:
    static manifest_directory<Use> directory_of(const storage_site& site) {
        return {site.files, site.directory, site.checksum, site.stop};
    }

    std::shared_ptr<manifest_log<Use>> log_;
};

}  // namespace tidegate::detail
