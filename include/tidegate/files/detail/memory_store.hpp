// The files of a `memory_file_system`, and its readers and writers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/files/detail/unsynced_changes.hpp>
#include <tidegate/files/file_copier.hpp>
#include <tidegate/files/file_fault.hpp>
#include <tidegate/files/file_system.hpp>

namespace tidegate::detail {

/// What the paths of the files under `directory` start with.
inline std::string prefix_of(const std::string& directory) {
    return directory.empty() || directory.ends_with('/') ? directory : directory + '/';
}

/// What the copies of one `memory_file_system` share with its readers and writers.
template <class Use = on_use>
class memory_store {
public:
    using contents = deferred<std::shared_ptr<const std::vector<std::byte>>, Use>;

    explicit memory_store(bool can_lose_power) : can_lose_power_(can_lose_power) {}

    void set_fault(file_fault fault) {
        auto next = fault ? std::make_shared<const file_fault>(std::move(fault)) : nullptr;
        const std::lock_guard lock(mutex_);
        fault_.swap(next);
    }

    void begin(file_step step, const std::string& path, const std::stop_token& stop) const {
        std::unique_lock lock(mutex_);
        const auto fault = fault_;
        lock.unlock();
        if (fault) (*fault)(step, path);
        throw_if_stopped(stop);  // afterwards, to see a stop that came while the fault blocked
    }

    contents get(const std::string& path) const {
        const std::lock_guard lock(mutex_);
        const auto found = files_.find(path);
        if (found == files_.end())
            raise(errc::not_found, "cannot open '" + path + "': no such file");
        return found->second;
    }

    void put(const std::string& path, contents bytes, const write_options& options) {
        const std::lock_guard lock(mutex_);
        if (is_directory(path)) {
            raise(errc::invalid_argument, "cannot create '" + path + "': it is a directory");
        }
        if (!options.overwrite && files_.contains(path)) {
            raise(errc::already_exists, "cannot create '" + path + "': the file exists");
        }
        contents& place = files_[path];
        if (can_lose_power_) {
            unsynced_.note_name(path, place);
            if (!options.sync) unsynced_.note_bytes(path, bytes);
        }
        place = std::move(bytes);
    }

    std::vector<file_info> starting_with(const std::string& prefix) const {
        std::vector<file_info> found;
        const std::lock_guard lock(mutex_);
        for (auto each = files_.lower_bound(prefix);
             each != files_.end() && each->first.starts_with(prefix); ++each) {
            found.push_back({each->first, each->second->size()});
        }
        return found;
    }

    void erase(const std::string& path) {
        const std::lock_guard lock(mutex_);
        const auto gone = files_.extract(path);
        if (gone && can_lose_power_) unsynced_.note_name(path, gone.mapped());
    }

    void sync(const std::string& directory) {
        if (!can_lose_power_) return;
        const std::string prefix = directory == "." ? "" : prefix_of(directory);
        begin(file_step::sync, prefix, {});
        const std::lock_guard lock(mutex_);
        unsynced_.sync(prefix);
    }

    void remove_empty_directories(const std::string& parent, const name_filter& is_unwanted) {
        const std::string prefix = prefix_of(parent);
        const std::lock_guard lock(mutex_);
        unsynced_.note_removed_directories(prefix, [&](const std::string& path) {
            return !is_directory(path) && is_unwanted(std::string_view(path).substr(prefix.size()));
        });
    }

    void lose_power(std::optional<std::uint64_t> seed) {
        if (!can_lose_power_) {
            raise(errc::no_state, "lose_power needs a memory_file_system with `can_lose_power`");
        }
        const std::lock_guard lock(mutex_);
        unsynced_.take_back(files_, seed);
    }

private:
    [[nodiscard]] bool is_directory(const std::string& path) const {
        const std::string inside = path + '/';
        const auto next = files_.lower_bound(inside);
        return next != files_.end() && next->first.starts_with(inside);
    }

    const bool can_lose_power_;
    mutable std::mutex mutex_;
    std::map<std::string, contents> files_;
    unsynced_changes<Use> unsynced_;
    std::shared_ptr<const file_fault> fault_;
};

template <class Use = on_use>
class memory_reader {
public:
    memory_reader(std::shared_ptr<const memory_store<Use>> store, std::string path,
                  std::stop_token stop)
        : store_(std::move(store)),
          path_(std::move(path)),
          stop_(std::move(stop)),
          bytes_(store_->get(path_)) {}

    [[nodiscard]] std::uint64_t size() const noexcept { return bytes_->size(); }

    std::size_t read(std::uint64_t offset, std::span<std::byte> into) {
        store_->begin(file_step::read, path_, stop_);
        const const_bytes rest = std::span(*bytes_).subspan(std::min(offset, size()));
        const std::size_t count = std::min(rest.size(), into.size());
        std::copy_n(rest.data(), count, into.data());
        return count;
    }

private:
    std::shared_ptr<const memory_store<Use>> store_;
    std::string path_;
    std::stop_token stop_;
    typename memory_store<Use>::contents bytes_;
};

template <class Use = on_use>
class memory_writer {
public:
    memory_writer(std::shared_ptr<memory_store<Use>> store, std::string path, write_options options)
        : store_(std::move(store)), path_(std::move(path)), options_(std::move(options)) {}

    void write(std::span<const const_bytes> pieces) {
        auto bytes = take_bytes(file_step::write);
        for (const const_bytes each : pieces) bytes->insert(bytes->end(), each.begin(), each.end());
        bytes_ = std::move(bytes);
    }

    void commit() {
        add_name();
        sync_name();
    }

    // The two halves of a commit. As on a disk, a process may die between them.
    void add_name() { store_->put(path_, take_bytes(file_step::commit), options_); }
    void sync_name() const {
        if (options_.sync) store_->sync(std::string(folder_of(path_)));
    }

private:
    using byte_vector = deferred<std::vector<std::byte>, Use>;

    // A step that fails does not put the bytes back, so a file with a gap is never committed.
    std::unique_ptr<byte_vector> take_bytes(file_step step) {
        auto bytes = std::move(bytes_);
        if (!bytes) {
            raise(errc::no_state, "the writer of '" + path_ + "' has failed or committed already");
        }
        store_->begin(step, path_, options_.stop);
        return bytes;
    }

    std::shared_ptr<memory_store<Use>> store_;
    std::string path_;
    write_options options_;
    std::unique_ptr<byte_vector> bytes_ = std::make_unique<byte_vector>();
};

}  // namespace tidegate::detail
