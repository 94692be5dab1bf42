// The blocking work of a checkpoint store: claiming, publishing and removing records.
//
// Fencing needs only create-if-absent and a listing. Every writer adds the record after the newest,
// and a new writer's first record is a claim, which takes the number that the old writer needs
// next. Retention may free that number again, but never the newest. So a writer that has added a
// record lists the directory, and has the store only if no record of another writer is above its
// own.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/manifest_search.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/core/unread_failure.hpp>

namespace tidegate::detail {

/// One call at a time.
class manifest_log {
public:
    manifest_log(manifest_directory directory, checkpoint_retention retention)
        : directory_(std::move(directory)), retention_(std::move(retention)) {
        if (!retention_) raise(errc::invalid_argument, "checkpoint_store: retention is empty");
    }

    found_checkpoint latest() {
        directory_.list();
        for (int attempt = 0; attempt < attempts; ++attempt) {
            auto found = result<found_checkpoint>::of([&] { return find_latest(directory_); });
            if (found && found.value().point.checkpoint && found.value().point.damaged.empty()) {
                return std::move(found).value();
            }
            // What a live writer retires meanwhile looks like damage, or like an empty store.
            const std::set<std::uint64_t> searched = directory_.records();
            directory_.list();
            if (directory_.records() == searched) return std::move(found).value();
        }
        raise_outrun();
    }

    recovery_point take_over(const std::vector<job_setting>& settings) {
        writer_ = 0;
        for (int attempt = 0; attempt < attempts; ++attempt) {
            auto [point, number, previous] = latest();
            if (point.checkpoint) {
                check_settings(point.checkpoint->settings, settings,
                               directory_.record_path(number));
            }
            const std::uint64_t claim = directory_.newest() + 1;
            if (!directory_.try_write({claim, claim, number})) continue;
            directory_.list();
            if (directory_.newest() != claim) continue;

            writer_ = claim;
            known_.clear();
            retired_.clear();
            known_[claim] = {claim, number};
            if (const auto& resumed = point.checkpoint) {
                known_[number] = {0, previous, resumed->id, files_named_by(*resumed)};
            }
            call_or_report([&] { clean_up(retained(), leftovers::all); });
            point.state_directory = directory_.state_directory(writer_);
            return std::move(point);
        }
        raise_outrun();
    }

    std::vector<checkpoint_id> publish(checkpoint_manifest checkpoint) {
        check_claim();
        const std::vector<std::uint64_t> earlier = checkpoints();
        const std::uint64_t previous = earlier.empty() ? 0 : earlier.front();
        if (previous > 0 && checkpoint.id <= *known_.at(previous).id) {
            raise(errc::invalid_argument, "checkpoint " + std::to_string(checkpoint.id) +
                                              " is not above the published checkpoint " +
                                              std::to_string(*known_.at(previous).id));
        }
        directory_.check_spelling(checkpoint);
        if (const auto fault = directory_.fault_in(checkpoint)) {
            raise(errc::not_found, "checkpoint " + std::to_string(checkpoint.id) +
                                       " cannot be published: " + *fault);
        }

        const manifest_record record{directory_.newest() + 1, writer_, previous,
                                     std::move(checkpoint)};
        const bool written = directory_.try_write(record);
        if (written) known_[record.number] = summary_of(record);
        check_claim();
        // A store that lost its answer and was asked again reports our own record as taken.
        if (!written && directory_.read(record.number).checkpoint != record.checkpoint) {
            raise(errc::already_exists, "'" + directory_.record_path(record.number) +
                                            "' was taken by a publication that had seemed to fail");
        }

        // It is published, whatever fails from here on, and the next clean-up tries again.
        std::set<std::uint64_t> kept(earlier.begin(), earlier.end());
        kept.insert(record.number);
        call_or_report([&] {
            kept = retained();
            clean_up(kept, leftovers::of_earlier_writers);
        });
        std::vector<checkpoint_id> ids;
        ids.reserve(kept.size());
        for (const std::uint64_t number : kept) ids.push_back(*known_.at(number).id);
        return ids;
    }

    void sweep() {
        check_claim();
        clean_up(retained(), leftovers::all);
    }

    void check_claim() {
        if (writer_ == 0) raise(errc::no_state, "checkpoint_store: call take_over() first");
        directory_.list();
        const std::uint64_t number = directory_.newest();
        if (number < writer_) {
            raise(errc::damaged, "the manifests in '" + directory_.root() + "' have been removed");
        }
        if (const summary* newest = summary_at(number); !newest || newest->writer != writer_) {
            raise(errc::fenced, "another writer has taken over '" + directory_.root() + "' with '" +
                                    directory_.record_path(number) + "'");
        }
    }

private:
    static constexpr int attempts = 16;

    /// Of the files that no record ever named. Our own may belong to a checkpoint in progress.
    enum class leftovers { of_earlier_writers, all };

    struct summary {
        std::uint64_t writer = 0;
        std::uint64_t previous = 0;
        std::optional<checkpoint_id> id{};
        std::map<std::string, std::uint64_t> files{};
    };

    [[noreturn]] void raise_outrun() const {
        raise(errc::fenced, "another writer keeps publishing in '" + directory_.root() + "'");
    }

    static summary summary_of(const manifest_record& record) {
        if (!record.checkpoint) return {record.writer, record.previous};
        return {record.writer, record.previous, record.checkpoint->id,
                files_named_by(*record.checkpoint)};
    }

    /// Null if the record is gone or damaged.
    const summary* summary_at(std::uint64_t number) {
        if (!directory_.records().contains(number)) return nullptr;
        if (const auto known = known_.find(number); known != known_.end()) return &known->second;
        try {
            return &known_.emplace(number, summary_of(directory_.read(number))).first->second;
        } catch (const error& failure) {
            if (failure.code() != errc::damaged && failure.code() != errc::not_found) throw;
            return nullptr;
        }
    }

    /// The numbers of the checkpoints that led to the newest record, the newest first.
    std::vector<std::uint64_t> checkpoints() {
        std::vector<std::uint64_t> numbers;
        std::uint64_t most = UINT64_MAX;
        for (const std::uint64_t number : directory_.records() | std::views::reverse) {
            const summary* record = number <= most ? summary_at(number) : nullptr;
            if (!record) continue;
            if (record->id) numbers.push_back(number);
            most = record->previous;
        }
        return numbers;
    }

    /// The numbers of the checkpoints to keep.
    std::set<std::uint64_t> retained() {
        std::set<std::uint64_t> kept;
        for (const std::uint64_t number : checkpoints()) {
            if (kept.empty() || retention_(*known_.at(number).id, kept.size())) kept.insert(number);
        }
        return kept;
    }

    // Records go before their files, so that a crash leaves no record whose files are gone.
    void clean_up(const std::set<std::uint64_t>& kept, leftovers which) {
        // What is above the newest checkpoint holds the numbers that earlier writers would take.
        const std::uint64_t newest_checkpoint = kept.empty() ? 0 : *kept.rbegin();
        for (const std::uint64_t number : directory_.records()) {
            if (number >= newest_checkpoint || kept.contains(number)) continue;
            directory_.remove(directory_.record_path(number));
            if (auto gone = known_.extract(number)) retired_.merge(gone.mapped().files);
        }
        std::set<std::string_view> needed;
        for (const std::uint64_t number : kept) {
            for (const auto& file : known_.at(number).files) needed.insert(file.first);
        }
        for (const auto& [path, file] : directory_.state_files()) {
            if (file.writer > writer_ || needed.contains(path)) continue;
            if (file.writer < writer_ || which == leftovers::all || retired_.contains(path)) {
                directory_.remove(path);
            }
        }
        retired_.clear();
    }

    manifest_directory directory_;
    checkpoint_retention retention_;
    std::uint64_t writer_ = 0;  // the number of our claim
    std::map<std::uint64_t, summary> known_;
    // The files that removed records named, which may still be there.
    std::map<std::string, std::uint64_t> retired_;
};

}  // namespace tidegate::detail
