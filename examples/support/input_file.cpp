// Reads with read(2), since stdio would wait for a full buffer.
#include "support/input_file.hpp"

#include <array>
#include <cerrno>
#include <system_error>

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

namespace support {

input_file::input_file(const std::string& path)
    : path_(path), name_(path == "-" ? "stdin" : '"' + path + '"'), chunk_(chunk_bytes) {
    file_ = descriptor(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                   : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::array<int, 2> ends{};
    if (file_.get() < 0 || ::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) fail(errno);
    wake_reader_ = descriptor(ends[0]);
    wake_writer_ = descriptor(ends[1]);
}

std::string_view input_file::read(const std::stop_token& stop) {
    for (;;) {
        wait(stop, file_.get(), -1);
        const auto size = ::read(file_.get(), chunk_.data(), chunk_.size());
        if (size == 0 && follows) {
            check_can_grow();
            wait(stop, -1, 50);
            continue;
        }
        if (size >= 0) return {chunk_.data(), static_cast<std::size_t>(size)};
        if (errno != EINTR && errno != EAGAIN) fail(errno);
    }
}

void input_file::check_can_grow() const {
    struct stat opened {};
    struct stat named {};
    if (::fstat(file_.get(), &opened) != 0) fail(errno);
    if (!S_ISREG(opened.st_mode)) throw input_closed();
    const auto offset = ::lseek(file_.get(), 0, SEEK_CUR);
    if (opened.st_size > offset) return;
    const bool is_replaced = path_ != "-" && ::stat(path_.c_str(), &named) == 0 &&
                             (named.st_dev != opened.st_dev || named.st_ino != opened.st_ino);
    if (opened.st_size == offset && !is_replaced) return;
    throw std::runtime_error(name_ + " has been " + (is_replaced ? "replaced" : "cut short") +
                             "; if it still begins with the same rows, start the job again");
}

/// A negative `file` is not watched, and negative `milliseconds` never pass.
void input_file::wait(const std::stop_token& stop, int file, int milliseconds) {
    const auto wake = [this] {
        // A full pipe refuses the byte, but wakes the reader just as well.
        [[maybe_unused]] const auto written = ::write(wake_writer_.get(), "!", 1);
    };
    const std::stop_callback on_stop{stop, wake};
    std::array<pollfd, 2> watched{{{wake_reader_.get(), POLLIN, 0}, {file, POLLIN, 0}}};
    while (::poll(watched.data(), watched.size(), milliseconds) < 0) {
        if (errno != EINTR) fail(errno);
    }
    if (watched.front().revents != 0) fail(ECANCELED);
}

void input_file::fail(int error) const {
    throw std::system_error(error, std::generic_category(), "cannot read " + name_);
}

}  // namespace support
