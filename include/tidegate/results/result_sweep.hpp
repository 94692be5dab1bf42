// Removes the clean entries whose time is up.
//
// A file system cannot remove a file on condition that it is still the one that was read. Of two
// sweeps, the slower could so remove a new result that has taken the id in between. Each therefore
// announces itself with a file before it lists, and gives way if it sees another's: at least one of
// the two does. A crash leaves the announcement behind, so it lapses.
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

#include <tidegate/core/to_number.hpp>
#include <tidegate/files/file_contents.hpp>
#include <tidegate/results/entry_scan.hpp>

namespace tidegate::detail {

class result_sweep final : public entry_scan {
    using milliseconds = std::chrono::milliseconds;

public:
    /// When the entries that the last sweep left became clean. It spares the next one reading them,
    /// and never decides a removal.
    using memory = std::unordered_map<std::string, milliseconds>;

    result_sweep(std::shared_ptr<const result_files> files, std::shared_ptr<memory> known)
        : entry_scan(std::move(files)), known_(std::move(known)) {}

    sweep_report report() { return {removed_, take_failures(), finished_}; }

private:
    static constexpr std::string_view suffix = ".tg-sweep";
    static constexpr milliseconds lapses_after = std::chrono::minutes(10);
    /// The rest is for a slow store, and for clocks that differ.
    static constexpr milliseconds works_for = lapses_after / 2;

    std::vector<std::string> choose() override {
        finished_ = announce();
        if (!finished_) return {};
        const std::vector<file_info> listed = files().list();
        for (const file_info& file : listed) heed(file);
        if (!finished_) return {};

        std::vector<std::string> unsure;
        memory young;
        for (std::string& id : files().ids_with(result_files::mark_part, listed)) {
            if (files().options().retention.keep_for(id) == milliseconds::max()) continue;
            if (auto seen = known_->extract(id); seen && !is_due(id, seen.mapped())) {
                young.insert(std::move(seen));
            } else {
                unsure.push_back(std::move(id));
            }
        }
        *known_ = std::move(young);
        spared_.resize(unsure.size());
        return unsure;
    }

    void visit(std::size_t index, const std::string& id) override {
        if (!has_time()) return;
        const std::optional<milliseconds> since = files().clean_since(id);
        if (!since || !is_due(id, *since)) {
            spared_[index] = since;
        } else if (has_time()) {
            files().erase(id);
            ++removed_;
        }
    }

    void finish() override {
        for (std::size_t i = 0; i < spared_.size(); ++i) {
            if (spared_[i]) known_->emplace(ids()[i], *spared_[i]);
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

    /// Gives way to another's announcement, or removes one that has lapsed.
    void heed(const file_info& file) {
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

    bool has_time() {
        if (now() - began_ >= works_for) finished_ = false;
        return finished_;
    }

    [[nodiscard]] bool is_due(const std::string& id, milliseconds since) const {
        const milliseconds life = files().options().retention.keep_for(id);
        return life.count() <= 0 || since <= began_ - life;
    }

    [[nodiscard]] milliseconds now() const { return files().options().clock.since_epoch(); }

    std::shared_ptr<memory> known_;
    milliseconds began_{};
    std::string announcement_;
    std::vector<std::optional<milliseconds>> spared_;
    std::atomic<std::size_t> removed_{0};
    std::atomic<bool> finished_{true};
};

}  // namespace tidegate::detail
