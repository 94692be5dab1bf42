// Code that stores files must be tested against a store that fails. This `file_system` is in
// memory. Any step of it can be made to fail or to wait, and it can lose power.
//
//     const tidegate::memory_file_system store;
//     tidegate::write_file(store, "a", "kept");
//     store.set_fault([](tidegate::file_step step, const std::string&) {
//         if (step == tidegate::file_step::commit) throw std::runtime_error("the disk is full");
//     });
//     tidegate::write_file(store, "b", "lost");  // throws, and leaves no file
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/files/detail/memory_store.hpp>
#include <tidegate/files/file_fault.hpp>
#include <tidegate/files/file_system.hpp>

namespace tidegate {

struct memory_file_options {
    /// Keeps track of what has not been synced, which `lose_power` needs.
    bool can_lose_power = false;
};

/// Copies share the files and the fault. Paths are compared as text, so it can be mounted under any
/// scheme. A directory exists while there is a file under it, and `list("")` gives every file.
class memory_file_system {
public:
    template <class = detail::on_use>
    memory_file_system() : memory_file_system(memory_file_options()) {}
    template <class = detail::on_use>
    explicit memory_file_system(memory_file_options options)
        : store_(std::make_shared<detail::memory_store<>>(options.can_lose_power)) {}

    /// Also applies to the readers and writers that are open. An empty function clears it.
    template <class = detail::on_use>
    void set_fault(file_fault fault) const {
        store_->set_fault(std::move(fault));
    }

    /// Forgets what has not been synced. A file's bytes are safe if it was written with `sync`. Its
    /// creation, replacement or removal is safe once its directory has been synced, by
    /// `sync_directory` or by the commit of any file there that has `sync`.
    ///
    /// With a seed, an arbitrary part of the rest survives, as on a real disk: each change of a
    /// name by itself, and a file's bytes whole, cut short, or ending in zeros.
    ///
    /// Stop the code that uses the files first. Throws `errc::no_state` without `can_lose_power`.
    template <class = detail::on_use>
    void lose_power(std::optional<std::uint64_t> seed = std::nullopt) const {
        store_->lose_power(seed);
    }

    template <class Use = detail::on_use>
    [[nodiscard]] detail::memory_reader<Use> open(const std::string& path,
                                                  const std::stop_token& stop = {}) const {
        store_->begin(file_step::open, path, stop);
        return {store_, path, stop};
    }

    template <class Use = detail::on_use>
    [[nodiscard]] detail::memory_writer<Use> create(const std::string& path,
                                                    const write_options& options = {}) const {
        store_->begin(file_step::create, path, options.stop);
        if (path.empty() || path.ends_with('/')) {
            detail::raise(errc::invalid_argument, "'" + path + "' is no name for a file");
        }
        return {store_, path, options};
    }

    template <class = detail::on_use>
    [[nodiscard]] std::vector<file_info> list(const std::string& directory,
                                              const std::stop_token& stop = {}) const {
        store_->begin(file_step::list, directory, stop);
        return store_->starting_with(detail::prefix_of(directory));
    }

    template <class = detail::on_use>
    void remove(const std::string& path) const {
        store_->begin(file_step::remove, path, {});
        store_->erase(path);
    }

    template <class = detail::on_use>
    void sync_directory(const std::string& directory) const {
        store_->sync(directory);
    }

    /// An empty directory does not show, so this matters only to `lose_power`.
    template <class = detail::on_use>
    void remove_empty_directories(const std::string& directory,
                                  const name_filter& is_unwanted) const {
        store_->remove_empty_directories(directory, is_unwanted);
    }

    static storage_kind storage_of(const std::string& /*path*/) noexcept {
        return storage_kind::memory;
    }

private:
    std::shared_ptr<detail::memory_store<>> store_;
};

}  // namespace tidegate
