// The files of a `memory_file_system`, and its readers and writers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/files/file_copier.hpp>
#include <tidegate/files/file_fault.hpp>
#include <tidegate/files/file_system.hpp>

namespace tidegate::detail {

/// What the copies of one `memory_file_system` share with its readers and writers.
template <class Use = on_use>
class memory_store {
public:
    using contents = deferred<std::shared_ptr<const std::vector<std::byte>>, Use>;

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

    void commit() { store_->put(path_, take_bytes(file_step::commit), options_.overwrite); }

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
