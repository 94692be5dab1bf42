// A `memory_file_system` whose every step is one at which a seeded run may fail or crash.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/memory_file_system.hpp>
#include <tidegate/testing/detail/seeded_run.hpp>

namespace tidegate::detail {

/// A commit or a removal has a second step after it, because a real store may make the change and
/// then lose its answer. The change is not yet synced at that step.
template <class = on_use>
struct faulty_file_system {
    struct reader {
        [[nodiscard]] std::uint64_t size() const noexcept { return file.size(); }

        std::size_t read(std::uint64_t offset, std::span<std::byte> into) {
            run->storage_step("read", path);
            return file.read(offset, into);
        }

        memory_reader<> file;
        std::shared_ptr<seeded_run<>> run;
        std::string path;
    };

    struct writer {
        void write(std::span<const const_bytes> pieces) {
            begin("write");
            file.write(pieces);
        }

        void commit() {
            begin("commit");
            file.add_name();
            run->storage_step("committed", path);
            file.sync_name();
        }

        // So that a file with a gap is never committed.
        void begin(const char* step) {
            if (failed) raise(errc::no_state, "the writer of '" + path + "' has failed already");
            failed = true;
            run->storage_step(step, path);
            failed = false;
        }

        memory_writer<> file;
        std::shared_ptr<seeded_run<>> run;
        std::string path;
        bool failed = false;
    };

    [[nodiscard]] reader open(const std::string& path, const std::stop_token& stop) const {
        run->storage_step("open", path);
        return {disk.open(path, stop), run, path};
    }

    [[nodiscard]] writer create(const std::string& path, const write_options& options) const {
        run->storage_step("create", path);
        return {disk.create(path, options), run, path};
    }

    [[nodiscard]] std::vector<file_info> list(const std::string& directory,
                                              const std::stop_token& stop) const {
        run->storage_step("list", directory);
        return disk.list(directory, stop);
    }

    void remove(const std::string& path) const {
        run->storage_step("remove", path);
        disk.remove(path);
        run->storage_step("removed", path);
    }

    void sync_directory(const std::string& directory) const {
        run->storage_step("sync", directory);
        disk.sync_directory(directory);
    }

    void remove_empty_directories(const std::string& directory,
                                  const name_filter& is_unwanted) const {
        if (!run->is_dead()) disk.remove_empty_directories(directory, is_unwanted);
    }

    memory_file_system disk;
    std::shared_ptr<seeded_run<>> run;
};

}  // namespace tidegate::detail
