// Removes the clean entries whose time is up.
//
// A file system cannot remove a file on condition that it is still the one that was read. So the
// slower of two sweeps could remove a new result that has taken the id in between. Each sweep
// therefore writes an announcement file before it lists, and gives way if it sees another sweep's.
// Of two that overlap, at least one gives way. A crash leaves the announcement behind, so an
// announcement lapses after ten minutes.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/to_number.hpp>
#include <tidegate/files/file_contents.hpp>
#include <tidegate/results/detail/entry_scan.hpp>

namespace tidegate::detail {

template <class = on_use>
class result_sweep final : public entry_scan<> {
    using milliseconds = std::chrono::milliseconds;

public:
    /// When the entries that the last sweep left became clean. The next sweep need not read them.
    /// These times never decide a removal.
    using clean_times = std::unordered_map<std::string, milliseconds>;

    result_sweep(std::shared_ptr<const result_files<>> files, std::shared_ptr<clean_times> known)
        : entry_scan<>(std::move(files)), known_(std::move(known)) {}

    sweep_report report() { return {removed_, take_failures(), finished_}; }

private:
    static constexpr std::string_view suffix = ".tg-sweep";
    static constexpr milliseconds lapses_after = std::chrono::minutes(10);
    /// The other half is a margin for a slow store, and for clocks that differ.
    static constexpr milliseconds works_for = lapses_after / 2;

    std::vector<std::string> choose() override {
        files().check_exclusion();
        finished_ = announce();
        if (!finished_) return {};
        const std::vector<file_info> listed = files().list();
        for (const file_info& file : listed) {
            check_announcement(file);
            remove_if_old_probe(file);
        }
        if (!finished_) return {};

        std::vector<std::string> unsure;
        clean_times young;
        for (std::string& id : files().ids_with(result_files<>::mark_part, listed)) {
            if (files().options().retention.keep_for(id) == milliseconds::max()) continue;
            if (auto seen = known_->extract(id); seen && !is_due(id, seen.mapped())) {
                young.insert(std::move(seen));
            } else {
                unsure.push_back(std::move(id));
            }
        }
        *known_ = std::move(young);
        not_due_.resize(unsure.size());
        return unsure;
    }

    void visit(std::size_t index, const std::string& id) override {
        if (!has_time()) return;
        const std::optional<milliseconds> since = files().clean_since(id);
        if (!since || !is_due(id, *since)) {
            not_due_[index] = since;
        } else if (has_time()) {
            files().erase(id);
            ++removed_;
        }
    }

    void finish() override {
        for (std::size_t i = 0; i < not_due_.size(); ++i) {
            if (not_due_[i]) known_->emplace(ids()[i], *not_due_[i]);
        }
        if (!announcement_.empty()) files().file_system().remove(announcement_);
    }

    /// False if another sweep began in the same millisecond.
    bool announce() {
        began_ = now();
        std::string path = (files().prefix() + std::to_string(began_.count())).append(suffix);
        try {
            write_file(files().file_system(), path, "", {.stop = files().stop()});
        } catch (const error& failure) {
            if (failure.code() != errc::already_exists) throw;
            return false;
        }
        announcement_ = std::move(path);
        return true;
    }

    /// Gives way to another sweep's announcement, or removes one that has lapsed.
    void check_announcement(const file_info& file) {
        const std::string_view stem = files().stem_of(file, suffix);
        if (stem.empty() || file.size != 0 || file.path == announcement_) return;
        const auto count = to_number<std::int64_t>(stem);
        if (!count || std::to_string(*count) != stem) return;
        const milliseconds time(*count);
        // One from the far future was made by a wrong clock, and would stop sweeps until then.
        if (time <= began_ - lapses_after || time >= now() + lapses_after) {
            files().file_system().remove(file.path);
        } else {
            finished_ = false;
        }
    }

    /// A process that is killed during its probe leaves the file.
    void remove_if_old_probe(const file_info& file) const {
        const auto time = time_of_probe(files().stem_of(file, probe_suffix));
        if (time && *time <= began_ - lapses_after) files().file_system().remove(file.path);
    }

    bool has_time() {
        if (now() - began_ >= works_for) finished_ = false;
        return finished_;
    }

    [[nodiscard]] bool is_due(const std::string& id, milliseconds since) const {
        const milliseconds life = files().options().retention.keep_for(id);
        return life.count() <= 0 || since <= began_ - life;
    }

    [[nodiscard]] milliseconds now() const { return files().options().clock.since_epoch(); }

    std::shared_ptr<clean_times> known_;
    milliseconds began_{};
    std::string announcement_;
    std::vector<std::optional<milliseconds>> not_due_;
    std::atomic<std::size_t> removed_{0};
    std::atomic<bool> finished_{true};
};

}  // namespace tidegate::detail
