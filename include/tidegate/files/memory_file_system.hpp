// A `file_system` in memory, for tests: any step of it can be made to fail or to wait.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/error.hpp>
#include <tidegate/files/file_copier.hpp>
#include <tidegate/files/file_system.hpp>

namespace tidegate {

enum class file_step { open, read, create, write, commit, list, remove };

/// Sees a step before it has any effect, on the thread that takes it and with no lock held. If it
/// throws, the step fails with that exception. It may block, and may use the file system.
using file_fault = std::function<void(file_step, const std::string& path)>;

namespace detail {

/// What the copies of one `memory_file_system` share with its readers and writers.
class memory_store {
public:
    using contents = std::shared_ptr<const std::vector<std::byte>>;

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

    void put(const std::string& path, contents bytes, bool overwrite) {
        const std::string inside = path + '/';
        const std::lock_guard lock(mutex_);
        if (const auto next = files_.lower_bound(inside);
            next != files_.end() && next->first.starts_with(inside)) {
            raise(errc::invalid_argument, "cannot create '" + path + "': it is a directory");
        }
        if (!overwrite && files_.contains(path)) {
            raise(errc::already_exists, "cannot create '" + path + "': the file exists");
        }
        files_[path] = std::move(bytes);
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
        files_.erase(path);
    }

private:
    mutable std::mutex mutex_;
    std::map<std::string, contents> files_;
    std::shared_ptr<const file_fault> fault_;
};

class memory_reader {
public:
    memory_reader(std::shared_ptr<const memory_store> store, std::string path, std::stop_token stop)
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
    std::shared_ptr<const memory_store> store_;
    std::string path_;
    std::stop_token stop_;
    memory_store::contents bytes_;
};

class memory_writer {
public:
    memory_writer(std::shared_ptr<memory_store> store, std::string path, write_options options)
        : store_(std::move(store)), path_(std::move(path)), options_(std::move(options)) {}

    void write(std::span<const const_bytes> pieces) {
        auto bytes = take_bytes(file_step::write);
        for (const const_bytes each : pieces) bytes->insert(bytes->end(), each.begin(), each.end());
        bytes_ = std::move(bytes);
    }

    void commit() { store_->put(path_, take_bytes(file_step::commit), options_.overwrite); }

private:
    // A step that fails does not give them back, so a file with a gap is never committed.
    std::unique_ptr<std::vector<std::byte>> take_bytes(file_step step) {
        auto bytes = std::move(bytes_);
        if (!bytes) {
            raise(errc::no_state, "the writer of '" + path_ + "' has failed or committed already");
        }
        store_->begin(step, path_, options_.stop);
        return bytes;
    }

    std::shared_ptr<memory_store> store_;
    std::string path_;
    write_options options_;
    std::unique_ptr<std::vector<std::byte>> bytes_ = std::make_unique<std::vector<std::byte>>();
};

}  // namespace detail

/// Copies share the files and the fault. Paths are compared as text, so it can be mounted under any
/// scheme. A directory exists while there is a file under it, and `list("")` gives every file.
class memory_file_system {
public:
    /// Also applies to the readers and writers that are open. An empty function clears it.
    void set_fault(file_fault fault) const { store_->set_fault(std::move(fault)); }

    [[nodiscard]] detail::memory_reader open(const std::string& path,
                                             const std::stop_token& stop = {}) const {
        store_->begin(file_step::open, path, stop);
        return {store_, path, stop};
    }

    [[nodiscard]] detail::memory_writer create(const std::string& path,
                                               const write_options& options = {}) const {
        store_->begin(file_step::create, path, options.stop);
        if (path.empty() || path.ends_with('/')) {
            detail::raise(errc::invalid_argument, "'" + path + "' is no name for a file");
        }
        return {store_, path, options};
    }

    [[nodiscard]] std::vector<file_info> list(const std::string& directory,
                                              const std::stop_token& stop = {}) const {
        store_->begin(file_step::list, directory, stop);
        const bool is_prefix = directory.empty() || directory.ends_with('/');
        return store_->starting_with(is_prefix ? directory : directory + '/');
    }

    void remove(const std::string& path) const {
        store_->begin(file_step::remove, path, {});
        store_->erase(path);
    }

private:
    std::shared_ptr<detail::memory_store> store_ = std::make_shared<detail::memory_store>();
};

}  // namespace tidegate
