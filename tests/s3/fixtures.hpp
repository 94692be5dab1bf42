// What the S3 tests share: a scratch folder, a clean environment, contents, and copying in one
// call.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <unistd.h>

#include <tidegate/adapters/s3.hpp>
#include <tidegate/executor.hpp>
#include <tidegate/files.hpp>
#include <tidegate/future.hpp>

#include "files/local_directory.hpp"
#include "support/scoped_variable.hpp"

namespace test {

/// The smallest that S3 allows.
inline constexpr std::size_t part_size = std::size_t{5} << 20U;

/// Bytes whose period is a prime, so that a misplaced range or part shows.
inline std::string contents(std::size_t size, unsigned seed = 1) {
    std::mt19937 random(seed);
    std::string period(4099, '\0');
    for (char& each : period) each = static_cast<char>(random());
    std::string bytes;
    bytes.reserve(size);
    while (bytes.size() < size) bytes.append(period, 0, size - bytes.size());
    return bytes;
}

struct scratch_folder : local_directory {
    /// Writes a file, and returns its path.
    std::string put(const std::string& name, const std::string& bytes) const {
        write_file(tidegate::local_file_system{}, *this / name, bytes, {.overwrite = true});
        return *this / name;
    }

    /// A flag rather than the bytes, which a failing check would print by the megabyte.
    [[nodiscard]] bool holds(const std::string& name, const std::string& bytes) const {
        return read_file(tidegate::local_file_system{}, *this / name) == bytes;
    }

    /// Counts temporary files too.
    [[nodiscard]] std::ptrdiff_t file_count() const {
        return std::ranges::count_if(std::filesystem::recursive_directory_iterator(path()),
                                     [](const auto& entry) { return !entry.is_directory(); });
    }
};

/// Hides the user's own AWS settings and proxies for as long as it lives. No other thread may run
/// while it changes the environment.
class clean_environment {
public:
    clean_environment() {
        std::vector<std::string> names;
        for (char** entry = environ; *entry; ++entry) {
            const std::string text = *entry;
            names.push_back(text.substr(0, text.find('=')));
        }
        for (const std::string& name : names) {
            if (name.starts_with("AWS_") || name.ends_with("_proxy") || name.ends_with("_PROXY"))
                set(name, std::nullopt);
        }
        set("HOME", home.path());
    }

    void set(const std::string& name, const std::optional<std::string>& value) {
        changes_.erase(name);
        changes_.try_emplace(name, name, value ? value->c_str() : nullptr);
    }

    scratch_folder home;

private:
    std::map<std::string, scoped_variable> changes_;
};

/// Small parts, and retries with no wait to speak of.
inline tidegate::s3_options quick_options() {
    tidegate::s3_options options;
    options.connections = 4;
    options.part_size = part_size;
    options.initial_delay = options.max_delay = std::chrono::milliseconds(1);
    options.stop_grace = std::chrono::minutes(1);  // so that a busy machine still tidies up
    return options;
}

inline tidegate::mount_table with_local_files(const tidegate::s3_file_system& s3) {
    return tidegate::mount_table(tidegate::local_file_system{}).mount("s3://", s3);
}

/// The two ways that bytes get to and from S3, which share little code.
enum class route { s3_copier, stream };

/// Copies, and returns the first failure or null.
inline std::exception_ptr copy_by(route way, const tidegate::s3_file_system& s3,
                                  std::vector<tidegate::copy_request> requests,
                                  tidegate::copy_options options = {}) {
    // With nothing mounted, a request that the copier declined fails instead of being streamed.
    const auto files = way == route::stream ? with_local_files(s3) : tidegate::mount_table{};
    if (way == route::s3_copier) options.copiers.emplace_back(tidegate::s3_copier{s3});
    tidegate::thread_pool io(1);
    return copy_files(io.get_executor(), files, std::move(requests), std::move(options))
        .get()
        .failure();
}

/// Headers of an object, in the odd forms that they may have.
inline const tidegate::s3_headers some_metadata{{"cache-control", "max-age=60"},
                                                {"content-type", "text/csv; charset=utf-8"},
                                                {"x-amz-meta-owner", "two  spaces"}};

/// What the store has for this object under the names in `some_metadata`.
inline tidegate::s3_headers stored_metadata(const std::string& path) {
    namespace s3 = tidegate::detail::s3;
    tidegate::s3_headers found;
    s3::request asked{"HEAD", "read", s3::parse_object(path)};
    asked.on_success = [&](const s3::response& answer) {
        for (const auto& [name, value] : some_metadata) found[name] = answer.header(name.c_str());
    };
    s3::client({}).perform(std::move(asked), {});
    return found;
}

inline const std::string no_failure = tidegate::describe(nullptr);

}  // namespace test
