// Finds the requests of a copy whose paths differ as text, and yet lead to the same local file.
#pragma once

#include <cerrno>
#include <concepts>
#include <cstddef>
#include <exception>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include <sys/stat.h>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/copy/copy_plan.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>

namespace tidegate::detail {

/// The same for a file or a directory, whatever links and mounts lead to it.
inline std::string identity_of(const struct stat& status) {
    return std::to_string(status.st_dev) + ':' + std::to_string(status.st_ino);
}

/// `role` says what `other` is to the copy.
inline std::exception_ptr alias_failure(const std::string& destination, const char* role,
                                        const std::string& other) {
    return make_failure(errc::invalid_argument, "the destination '" + destination +
                                                    "' is the same file as the " + role + " '" +
                                                    other + "'; copy to another place");
}

/// Says where local paths lead, or will lead once their directories have been made. It asks the
/// disk once about each directory.
template <class = on_use>
class path_resolver {
public:
    struct place {
        /// That of the nearest directory that exists, and then the names below it.
        std::string identity;
        /// A way there that passes no directory that is missing. Empty if this one is missing.
        std::string route;
        const place* parent = nullptr;  // of one that is missing
    };

    /// The place of a name in a directory. A symbolic link of that name is not followed.
    place entry_of(const std::string& path) {
        const auto [directory, name] = split(path);
        const place& parent = resolve(directory, 0);
        return {parent.identity + '/' + name, parent.route.empty() ? "" : parent.route + '/' + name,
                &parent};
    }

private:
    static constexpr int most_links = 40;  // that Linux follows in one path

    static std::pair<std::string, std::string> split(const std::string& path) {
        const std::size_t slash = path.rfind('/');
        if (slash == std::string::npos) return {".", path};
        return {slash == 0 ? "/" : path.substr(0, slash), path.substr(slash + 1)};
    }

    const place& resolve(const std::string& directory, int links) {
        if (const auto known = places_.find(directory); known != places_.end()) {
            return known->second;
        }
        place found = look_up(directory, links);
        return places_.try_emplace(directory, std::move(found)).first->second;
    }

    place look_up(const std::string& directory, int links) {
        struct stat status {};
        if (::stat(directory.c_str(), &status) == 0) return {identity_of(status), directory};
        const auto [above, name] = split(directory);
        // Nothing can be written there, so the text will do.
        if (above == directory || errno == ENAMETOOLONG) return {directory, ""};

        const place& parent = resolve(above, links);
        if (name.empty() || name == ".") return parent;
        if (name == ".." && parent.parent != nullptr) return *parent.parent;
        if (!parent.route.empty()) {
            const std::string route = parent.route + '/' + name;
            if (::stat(route.c_str(), &status) == 0) return {identity_of(status), route};
            // A link that leads nowhere may come to lead to a directory that the copy makes.
            if (const std::string target = link_target(route);
                !target.empty() && links < most_links) {
                return resolve(target.front() == '/' ? target : parent.route + '/' + target,
                               links + 1);
            }
        }
        return {parent.identity + '/' + name, "", &parent};
    }

    std::unordered_map<std::string, place> places_;
};

template <class Use = on_use>
struct copy_aliases {
    /// Requests whose destination is their own source. The others are safe without them.
    deferred<std::vector<refused_request>, Use> onto_themselves;
    /// A request that would write what another one reads or writes.
    deferred<std::optional<refused_request>, Use> conflict;
};

/// Takes at most one `stat` for each path. Blocks.
template <class Use = on_use>
class alias_finder {
public:
    /// `is_on_disk(path)` says which paths to compare.
    template <std::predicate<const std::string&> IsOnDisk>
    static copy_aliases<Use> search(std::span<const copy_request> requests, IsOnDisk is_on_disk,
                                    const std::stop_token& stop) {
        alias_finder finder(requests);
        const auto goes_on = [&](std::size_t index) {
            return index < requests.size() && !finder.found_.conflict && !stop.stop_requested();
        };
        for (std::size_t i = 0; goes_on(i); ++i) {
            if (is_on_disk(requests[i].destination)) finder.add_destination(i);
        }
        if (finder.entries_.empty()) return {};
        for (std::size_t i = 0; goes_on(i); ++i) {
            if (is_on_disk(requests[i].source)) finder.add_source(i);
        }
        finder.find_overwritten_source();
        return std::move(finder.found_);
    }

private:
    using request_index = deferred<std::unordered_map<std::string, std::size_t>, Use>;

    explicit alias_finder(std::span<const copy_request> requests)
        : requests_(requests), old_files_(requests.size()) {
        entries_.reserve(requests.size());
    }

    void add_destination(std::size_t index) {
        auto entry = resolver_.entry_of(requests_[index].destination);
        struct stat status {};
        if (!entry.route.empty() && ::stat(entry.route.c_str(), &status) == 0) {
            old_files_[index] = identity_of(status);
            any_old_file_ = true;
        }
        // Two links to one file are two destinations, as each is replaced and not written through.
        const auto [first, is_new] = entries_.try_emplace(std::move(entry.identity), index);
        if (is_new) return;
        found_.conflict =
            refused_request{index, alias_failure(requests_[index].destination, "destination",
                                                 requests_[first->second].destination)};
    }

    void add_source(std::size_t index) {
        const std::string& source = requests_[index].source;
        const auto entry = resolver_.entry_of(source);
        struct stat status {};
        if (any_old_file_ && ::stat(entry.route.c_str(), &status) == 0) {
            const std::string& file = sources_.try_emplace(identity_of(status), index).first->first;
            if (file != old_files_[index]) return;
            found_.onto_themselves.push_back(overwrites(index, source));
            old_files_[index].clear();  // it is not written, so it harms no other request
        } else if (const auto writer = entries_.find(entry.identity); writer != entries_.end()) {
            found_.conflict = overwrites(writer->second, source);  // a source that is yet to come
        }
    }

    void find_overwritten_source() {
        for (std::size_t i = 0; i < requests_.size() && !found_.conflict; ++i) {
            const auto reader = sources_.find(old_files_[i]);
            if (reader == sources_.end()) continue;
            found_.conflict = overwrites(i, requests_[reader->second].source);
        }
    }

    [[nodiscard]] refused_request overwrites(std::size_t index, const std::string& source) const {
        return {index, alias_failure(requests_[index].destination, "source", source)};
    }

    std::span<const copy_request> requests_;
    path_resolver<Use> resolver_;
    request_index entries_;               // of destinations, to their requests
    request_index sources_;               // by the identities of their files
    std::vector<std::string> old_files_;  // the identity of what is at each destination, if any
    bool any_old_file_ = false;
    copy_aliases<Use> found_;
};

}  // namespace tidegate::detail
