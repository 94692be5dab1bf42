// A program often learns only at run time where its files are. `any_file_system` holds a file
// system of any type.
//
//     tidegate::any_file_system files = tidegate::local_file_system();
//     if (is_dry_run) files = tidegate::memory_file_system();
//     tidegate::write_file(files, "out/report.csv", "page,views\n");
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/callback.hpp>
#include <tidegate/files/file_system.hpp>

namespace tidegate {

class any_file_reader {
public:
    template <class Reader>
        requires(!std::same_as<Reader, any_file_reader> && file_reader<Reader>)
    explicit any_file_reader(Reader reader) : held_(new model<Reader>(std::move(reader))) {}

    [[nodiscard]] std::uint64_t size() const { return held_->size(); }
    std::size_t read(std::uint64_t offset, std::span<std::byte> into) {
        return held_->read(offset, into);
    }
    [[nodiscard]] file_permissions permissions() const { return held_->permissions(); }

private:
    struct interface {
        virtual ~interface() = default;
        virtual std::uint64_t size() = 0;
        virtual std::size_t read(std::uint64_t offset, std::span<std::byte> into) = 0;
        virtual file_permissions permissions() = 0;
    };

    template <file_reader Reader>
    struct model final : interface {
        explicit model(Reader&& from) : reader(std::move(from)) {}
        std::uint64_t size() override { return reader.size(); }
        std::size_t read(std::uint64_t offset, std::span<std::byte> into) override {
            return reader.read(offset, into);
        }
        file_permissions permissions() override {
            if constexpr (requires {
                              { reader.permissions() } -> std::same_as<file_permissions>;
                          }) {
                return reader.permissions();
            } else {
                return {};
            }
        }

        Reader reader;
    };

    std::unique_ptr<interface> held_;
};

class any_file_writer {
public:
    template <class Writer>
        requires(!std::same_as<Writer, any_file_writer> && file_writer<Writer>)
    explicit any_file_writer(Writer writer) : held_(new model<Writer>(std::move(writer))) {}

    void write(std::span<const const_bytes> pieces) { held_->write(pieces); }
    void commit() { held_->commit(); }

private:
    struct interface {
        virtual ~interface() = default;
        virtual void write(std::span<const const_bytes> pieces) = 0;
        virtual void commit() = 0;
    };

    template <file_writer Writer>
    struct model final : interface {
        explicit model(Writer&& from) : writer(std::move(from)) {}
        void write(std::span<const const_bytes> pieces) override {
            detail::call_to_end([&] { return writer.write(pieces); });
        }
        void commit() override {
            detail::call_to_end([&] { return writer.commit(); });
        }

        Writer writer;
    };

    std::unique_ptr<interface> held_;
};

/// Holds any `file_system`, and is one. A virtual call is nothing beside the I/O behind it, so the
/// parts that store files take this and need not be templates.
class any_file_system {
public:
    // Asking here whether `Files` can be copied would be circular for one made from this class.
    template <class Files>
        requires(!std::same_as<Files, any_file_system> && has_file_operations<Files>)
    any_file_system(Files files) : held_(std::make_shared<const model<Files>>(std::move(files))) {}

    [[nodiscard]] any_file_reader open(const std::string& path,
                                       const std::stop_token& stop = {}) const {
        return held_->open(path, stop);
    }
    [[nodiscard]] any_file_writer create(const std::string& path,
                                         const write_options& options = {}) const {
        return held_->create(path, options);
    }
    [[nodiscard]] std::vector<file_info> list(const std::string& directory,
                                              const std::stop_token& stop = {}) const {
        return held_->list(directory, stop);
    }
    void remove(const std::string& path) const { held_->remove(path); }
    void sync_directory(const std::string& directory) const { held_->sync_directory(directory); }
    void remove_empty_directories(const std::string& directory,
                                  const name_filter& is_unwanted) const {
        held_->remove_empty_directories(directory, is_unwanted);
    }
    [[nodiscard]] storage_kind storage_of(const std::string& path) const {
        return held_->storage_of(path);
    }

    /// Two that are not copies of each other may still have the same files.
    [[nodiscard]] bool is_copy_of(const any_file_system& other) const noexcept {
        return held_ == other.held_;
    }

private:
    struct interface {
        virtual ~interface() = default;
        virtual any_file_reader open(const std::string& path,
                                     const std::stop_token& stop) const = 0;
        virtual any_file_writer create(const std::string& path,
                                       const write_options& options) const = 0;
        virtual std::vector<file_info> list(const std::string& path,
                                            const std::stop_token& stop) const = 0;
        virtual void remove(const std::string& path) const = 0;
        virtual void sync_directory(const std::string& directory) const = 0;
        virtual void remove_empty_directories(const std::string& directory,
                                              const name_filter& is_unwanted) const = 0;
        virtual storage_kind storage_of(const std::string& path) const = 0;
    };

    template <file_system Files>
    struct model final : interface {
        explicit model(Files&& from) : files(std::move(from)) {}
        any_file_reader open(const std::string& path, const std::stop_token& stop) const override {
            return any_file_reader(files.open(path, stop));
        }
        any_file_writer create(const std::string& path,
                               const write_options& options) const override {
            return any_file_writer(files.create(path, options));
        }
        std::vector<file_info> list(const std::string& path,
                                    const std::stop_token& stop) const override {
            return files.list(path, stop);
        }
        void remove(const std::string& path) const override {
            detail::call_to_end([&] { return files.remove(path); });
        }
        void sync_directory(const std::string& directory) const override {
            if constexpr (requires { files.sync_directory(directory); }) {
                detail::call_to_end([&] { return files.sync_directory(directory); });
            }
        }
        void remove_empty_directories(const std::string& directory,
                                      const name_filter& is_unwanted) const override {
            if constexpr (requires { files.remove_empty_directories(directory, is_unwanted); }) {
                detail::call_to_end(
                    [&] { return files.remove_empty_directories(directory, is_unwanted); });
            }
        }
        storage_kind storage_of(const std::string& path) const override {
            if constexpr (requires { storage_kind{files.storage_of(path)}; }) {
                return files.storage_of(path);
            } else {
                return storage_kind::unknown;
            }
        }

        Files files;
    };

    std::shared_ptr<const interface> held_;
};

}  // namespace tidegate
