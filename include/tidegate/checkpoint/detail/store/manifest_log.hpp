// The blocking work of a checkpoint store: claiming, publishing and removing records.
//
// Fencing needs only create-if-absent and a listing. Every writer adds the record after the newest,
// and a new writer's first record is a claim, which takes the number that the old writer needs
// next. Retention may free that number again, but never the newest. So a writer that has added a
// record lists the directory, and has the store only if no record of another writer is above its
// own.
//
// A write that fails may still take effect, at once or later, so its number is "in doubt". The next
// record goes for the same number unless the listing shows it taken, and so ends the doubt.
//
// A record whose write failed, or whose writer died, may show and not be durable. A sync comes
// before the record that follows it, or a loss of power could keep only the later of the two.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/detail/store/manifest_search.hpp>
#include <tidegate/checkpoint/detail/store/writer_claim.hpp>
#include <tidegate/checkpoint/recovery_plan.hpp>
#include <tidegate/checkpoint/store_options.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/core/unread_failure.hpp>
#include <tidegate/files/detail/label.hpp>

namespace tidegate::detail {

/// The store's strand makes the calls, one at a time.
template <class Use = on_use>
class manifest_log {
    using record_type = deferred<manifest_record, Use>;
    using number_set = deferred<std::set<std::uint64_t>, Use>;

public:
    manifest_log(manifest_directory<Use> directory, checkpoint_retention retention)
        : directory_(std::move(directory)), retention_(std::move(retention)) {
        if (!retention_) raise(errc::invalid_argument, "checkpoint_store: retention is empty");
    }

    found_checkpoint<Use> latest(const damage_causes& rejected = {}) {
        directory_.list();
        for (int attempt = 0; attempt < attempts; ++attempt) {
            auto found = result<found_checkpoint<Use>>::of(
                [&] { return find_latest(directory_, rejected); });
            if (found && found.value().point.checkpoint && found.value().point.damaged.empty()) {
                return std::move(found).value();
            }
            // What a live writer retires meanwhile looks like damage, or like an empty store.
            const number_set searched = directory_.records();
            directory_.list();
            if (directory_.records() == searched) return std::move(found).value();
        }
        raise_busy_writer();
    }

    /// The latest checkpoint, which must be of the job that `plan` describes.
    found_checkpoint<Use> latest_for(const recovery_plan& plan, const damage_causes& rejected) {
        found_checkpoint<Use> found = latest(rejected);
        if (const auto& checkpoint = found.point.checkpoint) {
            const std::string path = directory_.record_path(found.number);
            check_settings(checkpoint->settings, plan.settings, path);
            check_shapes(checkpoint->shapes, plan.shapes, path);
        }
        if (claim_.number() != 0) describe_claim(found.point);
        return found;
    }

    /// Whether a live writer has removed that record since it was found.
    bool has_retired(std::uint64_t number) {
        directory_.list();
        return !directory_.records().contains(number);
    }

    /// Fences out the earlier writers, and removes nothing. `resume_from` comes next.
    found_checkpoint<Use> claim(const recovery_plan& plan, const damage_causes& rejected) {
        resign();
        for (int attempt = 0; attempt < attempts; ++attempt) {
            found_checkpoint<Use> found = latest_for(plan, rejected);
            const std::uint64_t number = directory_.newest() + 1;
            // The claim follows even a damaged checkpoint, so a crash cannot hide the damage.
            const record_type record{
                number, number, found.newest(), std::nullopt,
                found.point.store_id.empty() ? unique_label() : found.point.store_id};
            if (record.previous != 0) directory_.sync();
            if (!directory_.try_write(record)) continue;
            const bool replaced = directory_.try_write(record);
            directory_.list();
            if (directory_.newest() != number) continue;
            if (replaced) raise_unfenceable();

            claim_.take(number);
            store_id_ = record.store_id;
            known_ = {{number, summary_of(record)}};
            describe_claim(found.point);
            return found;
        }
        raise_busy_writer();
    }

    /// Makes the choice of a checkpoint final: notes those that were passed over, and removes what
    /// earlier writers left unfinished.
    void resume_from(const found_checkpoint<Use>& found) {
        if (!found.passed_over.empty()) claim_.check(directory_);
        for (const auto& [number, cause] : found.passed_over) directory_.note_damage(number, cause);
        for (const std::uint64_t number : directory_.noted_damaged()) {
            const summary* record = summary_at(number);
            damaged_[number] = record ? std::optional(*record) : std::nullopt;
        }
        if (const auto& resumed = found.point.checkpoint) {
            known_[found.number] = {0, found.previous, resumed->id, files_named_by<Use>(*resumed)};
        }
        has_resumed_ = may_have_empty_directories_ = true;
        acknowledged_ = found.number;
        try_to_clean_up([&] { clean_up(retained(), leftovers::of_earlier_writers); });
    }

    /// Stops being the writer.
    void resign() noexcept {
        claim_.give_up();
        has_resumed_ = false;
        is_in_doubt_ = false;
        retired_.clear();
        damaged_.clear();
    }

    std::vector<checkpoint_id> publish(deferred<checkpoint_manifest, Use> checkpoint) {
        check_is_writer();
        record_type record{0, claim_.number(), 0, std::move(checkpoint), store_id_};
        std::vector<std::uint64_t> earlier;
        do {
            earlier = checkpoints();
            record.number = directory_.newest() + 1;
            record.previous = earlier.empty() ? 0 : earlier.front();
            check_can_publish(*record.checkpoint, record.previous);
        } while (!try_publish(record));
        acknowledged_ = record.number;

        // The checkpoint is published, whatever fails from here on.
        number_set kept(earlier.begin(), earlier.end());
        kept.insert(record.number);
        try_to_clean_up([&] {
            kept = retained();
            clean_up(kept, leftovers::of_earlier_writers);
        });
        std::vector<checkpoint_id> ids;
        ids.reserve(kept.size());
        for (const std::uint64_t number : kept) ids.push_back(*known_.at(number).id);
        return ids;
    }

    void sweep() {
        check_is_writer();
        if (is_in_doubt_) append_placeholder();
        number_set kept = retained();
        // A publication that seemed to fail must not retire what the caller still builds on.
        if (acknowledged_ != 0) kept.insert(acknowledged_);
        clean_up(kept, leftovers::all);
    }

    [[nodiscard]] const writer_claim& own_claim() const noexcept { return claim_; }

private:
    static constexpr int attempts = 16;

    /// Which of the files that no record ever named to remove. This writer's own may belong to a
    /// checkpoint in progress.
    enum class leftovers { of_earlier_writers, all };

    struct summary {
        std::uint64_t writer = 0;
        std::uint64_t previous = 0;
        std::optional<checkpoint_id> id{};
        std::map<std::string, std::uint64_t> files{};
    };

    [[noreturn]] void raise_busy_writer() const {
        raise(errc::fenced, "another writer keeps publishing in '" + directory_.root() + "'");
    }

    [[noreturn]] void raise_unfenceable() const {
        raise(errc::incompatible,
              "'" + directory_.root() +
                  "' cannot hold checkpoints: its file system replaced a file that it was told to "
                  "create only if absent, so two jobs could both write there. An object store must "
                  "honour If-None-Match");
    }

    /// A failed clean-up does not fail the call, because the next clean-up does its work.
    static void try_to_clean_up(std::invocable auto work) {
        const auto outcome = result<void>::of(work);
        if (!outcome && !is_cancellation(outcome.failure())) report_unread(outcome.failure());
    }

    void check_is_writer() {
        if (!has_resumed_) writer_claim::raise_not_writer();
        claim_.check(directory_);
    }

    void check_can_publish(const checkpoint_manifest& checkpoint, std::uint64_t previous) const {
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
    }

    /// Lists the directory afterwards. False if a record of this writer has that number already.
    bool try_append(const record_type& record) {
        if (is_in_doubt_) directory_.sync();
        is_in_doubt_ = true;
        const bool written = directory_.try_write(record);
        is_in_doubt_ = false;
        if (written) {
            known_[record.number] = summary_of(record);
            claim_.note_written(record.number);
        }
        claim_.check(directory_);
        return written;
    }

    /// False if an earlier write that had seemed to fail has taken the record's number.
    bool try_publish(const record_type& record) {
        if (try_append(record)) return true;
        const record_type stored = directory_.read(record.number);
        known_[record.number] = summary_of(stored);
        // A file system that lost its answer and tried again reports this very record as taken.
        if (stored.checkpoint == record.checkpoint) return true;
        const bool is_older = !stored.checkpoint || stored.checkpoint->id < record.checkpoint->id;
        if (is_older && directory_.newest() >= record.number) return false;
        raise(errc::already_exists, "'" + directory_.record_path(record.number) +
                                        "' was taken by a publication that had seemed to fail");
    }

    /// Ends the doubt before a sweep. If the failed record is absent, the placeholder keeps it from
    /// appearing once its files are gone. If it is there, it becomes durable.
    void append_placeholder() {
        const std::uint64_t newest = directory_.newest();
        try_append({newest + 1, claim_.number(), newest, std::nullopt, store_id_});
    }

    void describe_claim(recovery_point& point) const {
        point.state_directory = directory_.state_directory(claim_.number());
        point.store_id = store_id_;
    }

    static summary summary_of(const record_type& record) {
        if (!record.checkpoint) return {record.writer, record.previous};
        return {record.writer, record.previous, record.checkpoint->id,
                files_named_by<Use>(*record.checkpoint)};
    }

    /// Null if the record is gone or damaged.
    const summary* summary_at(std::uint64_t number) {
        if (!directory_.records().contains(number)) return nullptr;
        if (const auto known = known_.find(number); known != known_.end()) return &known->second;
        const std::optional<record_type> record = directory_.read_if_whole(number);
        return record ? &known_.emplace(number, summary_of(*record)).first->second : nullptr;
    }

    /// The numbers of the checkpoints that led to the newest record, the newest first.
    std::vector<std::uint64_t> checkpoints() {
        std::vector<std::uint64_t> numbers;
        std::uint64_t most = UINT64_MAX;
        const auto& records = directory_.records();
        for (auto next = records.rbegin(); next != records.rend(); ++next) {
            const std::uint64_t number = *next;
            if (number > most) continue;
            if (const auto damaged = damaged_.find(number); damaged != damaged_.end()) {
                if (damaged->second) most = damaged->second->previous;
                continue;
            }
            const summary* record = summary_at(number);
            if (!record) continue;
            if (record->id) numbers.push_back(number);
            most = record->previous;
        }
        return numbers;
    }

    /// The numbers of the checkpoints to keep.
    number_set retained() {
        number_set kept;
        for (const std::uint64_t number : checkpoints()) {
            if (kept.empty() || retention_(*known_.at(number).id, kept.size())) kept.insert(number);
        }
        return kept;
    }

    /// Whether a damaged checkpoint whose note is still there may name that file.
    [[nodiscard]] bool is_kept_as_damaged(const std::string& path, std::uint64_t writer) const {
        return std::ranges::any_of(damaged_, [&](const auto& damaged) {
            const auto& [number, record] = damaged;
            return directory_.noted_damaged().contains(number) &&
                   (record ? record->files.contains(path) : writer <= number);
        });
    }

    // Records go before their files, with a sync between, so that neither a crash nor a loss of
    // power leaves a record whose files are gone.
    void clean_up(const number_set& kept, leftovers which) {
        // Keep the records that are newer than the latest checkpoint. A fenced writer would publish
        // under the next free number, and these files make that write fail.
        const std::uint64_t newest_checkpoint = kept.empty() ? 0 : *kept.rbegin();
        for (const std::uint64_t number : directory_.records()) {
            if (number >= newest_checkpoint || kept.contains(number)) continue;
            if (directory_.noted_damaged().contains(number)) continue;
            directory_.remove(directory_.record_path(number));
            if (auto gone = known_.extract(number)) retired_.merge(gone.mapped().files);
        }
        remove_unused_files(kept, which);
    }

    void remove_unused_files(const number_set& kept, leftovers which) {
        deferred<std::set<std::string_view>, Use> needed;
        for (const std::uint64_t number : kept) {
            for (const auto& file : known_.at(number).files) needed.insert(file.first);
        }
        bool has_synced = false;
        bool may_have_emptied = std::exchange(may_have_empty_directories_, false);
        for (const auto& [path, file] : directory_.state_files()) {
            if (file.writer > claim_.number() || needed.contains(path)) continue;
            if (is_kept_as_damaged(path, file.writer)) continue;
            if (file.writer < claim_.number() || which == leftovers::all ||
                retired_.contains(path)) {
                if (!std::exchange(has_synced, true)) directory_.sync();
                directory_.remove(path);
                may_have_emptied = may_have_emptied || file.writer < claim_.number();
            }
        }
        if (may_have_emptied) directory_.remove_empty_state_directories(claim_.number());
        retired_.clear();
    }

    manifest_directory<Use> directory_;
    checkpoint_retention retention_;
    writer_claim claim_;
    bool has_resumed_ = false;        // until then, a damaged checkpoint could pass for the latest
    bool is_in_doubt_ = false;        // the last write of a record failed
    std::uint64_t acknowledged_ = 0;  // the newest checkpoint's record that the caller knows of
    bool may_have_empty_directories_ = false;
    std::string store_id_;
    std::map<std::uint64_t, summary> known_;
    // The records that had a damage note at the take-over, with a summary if they can be read.
    std::map<std::uint64_t, std::optional<summary>> damaged_;
    // The files that removed records named, which may still be there.
    deferred<std::map<std::string, std::uint64_t>, Use> retired_;
};

}  // namespace tidegate::detail
