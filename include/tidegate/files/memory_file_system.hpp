// Code that stores files must be tested against a store that fails. This `file_system` is in
// memory, and any step of it can be made to fail or to wait.
//
//     const tidegate::memory_file_system store;
//     tidegate::write_file(store, "a", "kept");
//     store.set_fault([](tidegate::file_step step, const std::string&) {
//         if (step == tidegate::file_step::commit) throw std::runtime_error("the disk is full");
//     });
//     tidegate::write_file(store, "b", "lost");  // throws, and leaves no file
#pragma once

#include <memory>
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

/// Copies share the files and the fault. Paths are compared as text, so it can be mounted under any
/// scheme. A directory exists while there is a file under it, and `list("")` gives every file.
class memory_file_system {
public:
    template <class = detail::on_use>
    memory_file_system() : store_(std::make_shared<detail::memory_store<>>()) {}

    /// Also applies to the readers and writers that are open. An empty function clears it.
    template <class = detail::on_use>
    void set_fault(file_fault fault) const {
        store_->set_fault(std::move(fault));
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
        const bool is_prefix = directory.empty() || directory.ends_with('/');
        return store_->starting_with(is_prefix ? directory : directory + '/');
    }

    template <class = detail::on_use>
    void remove(const std::string& path) const {
        store_->begin(file_step::remove, path, {});
        store_->erase(path);
    }

    static storage_kind storage_of(const std::string& /*path*/) noexcept {
        return storage_kind::memory;
    }

private:
    std::shared_ptr<detail::memory_store<>> store_;
};

}  // namespace tidegate
