// A store whose calls end before they return, which stands for one process.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/results.hpp>

#include "support/failures.hpp"

namespace test {

struct outcome {
    std::string status;
    std::int64_t runtime_ms = 0;
    std::optional<std::string> failure{};
    std::vector<std::string> accumulators{};

    static auto fields(auto& self) {
        return std::tie(self.status, self.runtime_ms, self.failure, self.accumulators);
    }
    friend bool operator==(const outcome&, const outcome&) = default;
};

using outcome_store = tidegate::result_store<outcome>;
using names = std::vector<std::string>;

inline constexpr std::chrono::hours life{24};
inline const std::error_code success;

struct named_retention {
    std::string name;
    tidegate::any_result_retention policy;
};

inline std::vector<named_retention> every_retention() {
    return {{"delete", tidegate::delete_results{}},
            {"keep", tidegate::keep_results{}},
            {"expire", tidegate::expire_results{life}}};
}

/// What processes share.
struct site {
    tidegate::any_file_system files;
    std::string directory = "store";
    tidegate::any_result_retention retention = tidegate::keep_results{};
    tidegate::manual_clock clock{};
    bool sync = false;

    [[nodiscard]] std::string operator/(const std::string& name) const {
        return directory + '/' + name;
    }

    [[nodiscard]] names file_names() const {
        names found;
        for (const auto& file : files.list(directory)) {
            found.push_back(file.path.substr(directory.size() + 1));
        }
        return found;
    }

    [[nodiscard]] std::string get(const std::string& name) const {
        return read_file(files, *this / name);
    }
    void put(const std::string& name, const std::string& bytes) const {
        write_file(files, *this / name, bytes, {.overwrite = true});
    }
};

struct process {
    explicit process(const site& at)
        : store(main, tidegate::inline_executor{}, at.files, at.directory,
                {.retention = at.retention, .clock = at.clock, .sync = at.sync}) {}

    std::error_code create(const std::string& id, const std::string& status = "finished") {
        return code_of(store.create_dirty(id, {status}));
    }
    std::error_code clean(const std::string& id) { return code_of(store.mark_clean(id)); }
    tidegate::sweep_report sweep() { return store.sweep().get(); }

    /// "absent", "dirty" or "clean", if the three questions agree.
    std::string state(const std::string& id) {
        const bool dirty = store.has_dirty(id).get();
        const bool clean = store.has_clean(id).get();
        if ((dirty && clean) || store.has_any(id).get() != (dirty || clean)) return "inconsistent";
        return dirty ? "dirty" : clean ? "clean" : "absent";
    }

    /// The stored status, or "none".
    std::string status(const std::string& id) {
        const auto entry = store.read(id).get();
        return entry ? entry->result.status : "none";
    }

    /// The dirty ids, and after them those that failed, each with a '!'.
    names dirty() {
        const auto listing = store.list_dirty().get();
        names ids;
        for (const auto& each : listing.entries) ids.push_back(each.id);
        for (const auto& each : listing.failed) ids.push_back(each.id + '!');
        return ids;
    }

    tidegate::manual_executor main;
    outcome_store store;
};

}  // namespace test
