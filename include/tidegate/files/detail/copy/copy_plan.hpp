// Decides, before any I/O, whether requests make sense together and which copier takes each.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/files/any_file_copier.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>
#include <tidegate/files/detail/path_parts.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate::detail {

struct refused_request {
    std::size_t index;
    std::exception_ptr cause;
};

/// One spelling for all the spellings of a local path that can be told apart without I/O.
class path_normaliser {
public:
    std::string operator()(const std::string& path) {
        if (path.empty() || !is_local_path(path)) return path;
        const auto has = [&](const char* part) { return path.find(part) != std::string::npos; };
        if (path.front() == '/' && !has("//") && !has("/.")) return path;
        if (here_.empty()) here_ = working_directory();
        return normal_form_of(path.front() == '/' ? path : here_ + '/' + path);
    }

private:
    std::string here_;
};

/// The first request whose result would depend on the order of the copies.
template <class Use = on_use>
deferred<std::optional<refused_request>, Use> find_conflict(
    const std::vector<copy_request>& requests) {
    const auto refuse = [](std::size_t index, const std::string& path, const char* why) {
        return refused_request{index,
                               make_failure(errc::invalid_argument, "'" + path + "' " + why)};
    };
    path_normaliser normal;
    deferred<std::unordered_set<std::string>, Use> destinations(requests.size());
    for (std::size_t i = 0; i < requests.size(); ++i) {
        const std::string& path = requests[i].destination;
        if (path.empty() || path.back() == '/') return refuse(i, path, "is no name for a file");
        if (!destinations.insert(normal(path)).second) {
            return refuse(i, path, "is the destination of two requests");
        }
    }
    for (std::size_t i = 0; i < requests.size(); ++i) {
        if (destinations.contains(normal(requests[i].source))) {
            return refuse(i, requests[i].source, "is both a source and a destination");
        }
    }
    return std::nullopt;
}

/// A stretch of a plan's requests, and the index of the copier that takes them.
struct planned_batch {
    std::size_t copier;
    std::size_t first;
    std::size_t count;
};

/// The requests, regrouped so that each batch is a stretch of them.
template <class Use = on_use>
struct copy_plan {
    /// The last copier accepts everything.
    copy_plan(std::vector<copy_request> given, const std::vector<any_file_copier>& copiers,
              batch_limits cap) {
        deferred<std::vector<std::vector<std::size_t>>, Use> routed(copiers.size());
        for (std::size_t i = 0; i < given.size(); ++i) {
            std::size_t chosen = 0;
            while (!copiers[chosen].can_copy(given[i].source, given[i].destination)) ++chosen;
            routed[chosen].push_back(i);
        }
        for (std::size_t copier = 0; copier < copiers.size(); ++copier) {
            const std::size_t first = requests.size();
            for (const std::size_t i : routed[copier]) {
                requests.push_back(std::move(given[i]));
                origins.push_back(i);
            }
            const batch_limits own = copiers[copier].limits();
            cut(copier, first,
                {std::min(own.files, cap.files), std::min(own.bytes, cap.bytes), own.concurrent});
        }
    }

    std::vector<copy_request> requests;
    std::vector<std::size_t> origins;  // where each of them stood in the caller's list
    deferred<std::vector<std::vector<planned_batch>>, Use>
        runs;  // one thread takes a run's batches in turn

private:
    void cut(std::size_t copier, std::size_t first, batch_limits limits) {
        for (std::size_t next = first; next < requests.size();) {
            if (next == first || limits.concurrent) runs.emplace_back();
            planned_batch& open = runs.back().emplace_back(planned_batch{copier, next, 0});
            std::uint64_t bytes = 0;
            do {
                bytes += requests[next++].size.value_or(0);
            } while (++open.count < limits.files && bytes < limits.bytes && next < requests.size());
        }
    }
};

}  // namespace tidegate::detail
