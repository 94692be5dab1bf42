// The input, as a file whose ranges a map can read as often as it has to run.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shuffle_job/posix.hpp"
#include "support/descriptor.hpp"
#include "support/input_file.hpp"

namespace shuffle_job {

class text_file {
public:
    /// What has no size, such as a pipe, is first copied to a temporary file that has no name.
    explicit text_file(const std::string& path) {
        struct stat status {};
        if (path != "-" && ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
            status.st_blocks > 0) {  // a file under /proc or /sys has none, and a made-up size
            file_ = support::descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
            if (file_.get() < 0 || ::fstat(file_.get(), &status) != 0) {
                throw_errno("read \"" + path + '"');
            }
            end_ = static_cast<std::uint64_t>(status.st_size);
        } else {
            spool(path);
        }
        look_for_byte_order_mark();
    }

    [[nodiscard]] int number() const noexcept { return file_.get(); }
    [[nodiscard]] std::uint64_t begin() const noexcept { return begin_; }
    [[nodiscard]] std::uint64_t end() const noexcept { return end_; }

private:
    void spool(const std::string& path) {
        support::input_file source(path);
        std::string name = std::filesystem::temp_directory_path() / "shuffle_job-XXXXXX";
        const std::string action = "copy the input to " + name;
        file_ = support::descriptor(::mkostemp(name.data(), O_CLOEXEC));
        if (file_.get() < 0) throw_errno(action);
        ::unlink(name.c_str());
        for (std::string_view rest; !rest.empty() || !(rest = source.read({})).empty();) {
            const auto written =
                uninterrupted([&] { return ::write(file_.get(), rest.data(), rest.size()); });
            if (written < 0) throw_errno(action);
            rest.remove_prefix(static_cast<std::size_t>(written));
            end_ += static_cast<std::uint64_t>(written);
        }
    }

    void look_for_byte_order_mark() {
        std::array<char, 3> bytes{};
        if (::pread(file_.get(), bytes.data(), bytes.size(), 0) < 0) throw_errno("read the input");
        const std::string_view start(bytes.data(), bytes.size());
        if (start == "\xEF\xBB\xBF") begin_ = start.size();
        if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) {
            throw std::runtime_error("the input is UTF-16 or UTF-32; save it as UTF-8");
        }
    }

    support::descriptor file_;
    std::uint64_t begin_ = 0;
    std::uint64_t end_ = 0;
};

}  // namespace shuffle_job
