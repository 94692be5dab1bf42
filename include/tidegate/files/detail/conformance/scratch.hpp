// What the conformance checks share: a directory to work in, samples, and ways to expect things.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <exception>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/detail/random.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/detail/label.hpp>
#include <tidegate/files/detail/local/scratch_path.hpp>
#include <tidegate/files/file_contents.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate::detail::conformance {

template <class Subject>
struct promise_check {
    std::string_view promise;
    void (*check)(Subject&);  // throws if the promise is broken
};

/// Around the usual sizes of a buffer, and past the smallest part of a multipart upload.
inline constexpr std::array<std::size_t, 6> sample_sizes{0,      1,      65'535,
                                                         65'536, 65'537, (5U << 20U) + 1};

/// Some would land on a neighbour if they were globbed, decoded or trimmed.
inline std::vector<std::string> awkward_names() {
    return {"a b",     "a+b",   "a%20b",     "a*",         "a?b",
            "a[ +]b",  "a b ",  "tab\tx",    "it's",       "\"q\"",
            "back\\x", "k=v&w", "#hash",     "$HOME",      "-flag",
            ".dot",    "<x>",   "new\nline", "größe-日本", std::string(255, 'n')};
}

/// Bytes that differ with `seed`, and repeat only at a prime distance, so misplaced ones show.
inline std::string sample(std::size_t size, std::size_t seed = 0) {
    split_mix random(seed);
    std::string bytes(std::min<std::size_t>(size, 4099), '\0');
    for (char& each : bytes) each = static_cast<char>(random.next());
    while (bytes.size() < size) bytes.append(bytes, 0, size - bytes.size());
    return bytes;
}

template <std::invocable Work>
std::exception_ptr failure_of(Work work) {
    return result<void>::of([&] { (void)work(); }).failure();
}

inline void expect(bool holds, const std::string& otherwise) {
    if (!holds) throw std::runtime_error(otherwise);
}

inline void expect_code(const std::exception_ptr& failure, errc code) {
    expect(error_code_of(failure) == code,
           "expected \"" + make_error_code(code).message() + "\", but got " + describe(failure));
}

inline void expect_failure(const std::exception_ptr& failure, errc code, const std::string& path) {
    expect_code(failure, code);
    expect(describe(failure).find(path) != std::string::npos,
           "the error does not name '" + path + "': " + describe(failure));
}

template <std::invocable Check>
void note_if_broken(std::vector<std::string>& broken, std::string_view promise, Check check) {
    if (const std::exception_ptr failure = failure_of(check)) {
        std::string line = std::string(promise) + ": " + describe(failure);
        std::ranges::replace(line, '\n', ' ');
        broken.push_back(std::move(line));
    }
}

/// Contents by name.
using tree = std::map<std::string, std::string>;

/// A new directory on any file system, which is gone again afterwards.
class scratch {
public:
    scratch(any_file_system store, const std::string& parent)
        : files(std::move(store)), root(join_path(parent, "conformance-" + unique_label())) {
        // A `file_system` has no way to remove a directory.
        if (is_local_path(root)) local_root_.emplace(root);
    }
    scratch(const scratch&) = delete;
    scratch& operator=(const scratch&) = delete;

    // Whatever is broken has been reported, and must not stop the rest from being tidied.
    ~scratch() {
        (void)failure_of([&] {
            for (const file_info& each : files.list(root)) {
                if (each.path.starts_with(root + '/')) used_.insert(each.path);
            }
        });
        for (const std::string& each : used_) (void)failure_of([&] { files.remove(each); });
    }

    std::string path(const std::string& name) { return *used_.insert(join_path(root, name)).first; }

    void put(const std::string& name, std::string_view contents,
             const write_options& options = {}) {
        write_file(files, path(name), contents, options);
    }

    /// False if the file system declines the name.
    bool try_put(const std::string& name, std::string_view contents) {
        const std::exception_ptr failure = failure_of([&] { put(name, contents); });
        if (failure && error_code_of(failure) != errc::invalid_argument) rethrow(failure);
        return !failure;
    }

    void expect_file(const std::string& name, const std::string& contents) {
        expect(read_file(files, path(name)) == contents, "'" + name + "' has the wrong bytes");
    }

    void expect_absent(const std::string& name) {
        const std::exception_ptr failure = failure_of([&] { return files.open(path(name)); });
        expect(failure != nullptr, "'" + name + "' is there, and should not be");
        expect_code(failure, errc::not_found);
    }

    /// These files are here, and no others.
    void expect_only(const tree& expected) {
        std::set<std::string> others;
        for (const file_info& each : files.list(root)) others.insert(each.path);
        for (const auto& [name, contents] : expected) {
            expect_file(name, contents);
            expect(others.erase(path(name)) == 1, "'" + name + "' is not listed");
        }
        if (!others.empty()) {
            expect(false, "'" + *others.begin() + "' is listed, and should not be");
        }
    }

    /// After a write of `contents` to "folder", which held "folder/inner" and nothing else.
    void expect_folder_kept(bool was_written, const std::string& contents) {
        if (was_written) {  // the store has no directories
            expect_file("folder", contents);
            files.remove(path("folder"));
        }
        expect_only({{"folder/inner", "kept"}});
    }

    const any_file_system files;
    const std::string root;

private:
    std::set<std::string> used_;
    std::optional<scratch_path> local_root_;
};

}  // namespace tidegate::detail::conformance
