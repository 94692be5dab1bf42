// The bytes of a file or of stdin, as they arrive.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "support/descriptor.hpp"

namespace support {

/// A pipe that is followed has been closed. More may come, but not to this process. The message is
/// seen only if that happens before the header: later, the reader's caller closes its job instead.
class input_closed : public std::runtime_error {
public:
    input_closed() : std::runtime_error("the input was closed before its header") {}
};

class input_file {
public:
    static constexpr std::size_t chunk_bytes = std::size_t{64} * 1024;

    /// Opens a path, or stdin for "-". Throws std::system_error.
    explicit input_file(const std::string& path);

    /// Waits for some bytes, which stay valid until the next call; none means the end.
    /// Throws std::system_error, with operation_canceled once a stop is requested.
    [[nodiscard]] std::string_view read(const std::stop_token& stop);

    /// Makes `read` wait at the end of a file for more, and throw `input_closed` at the end of a
    /// pipe. It throws std::runtime_error if the file is cut short or replaced meanwhile.
    bool follows = false;

private:
    void wait(const std::stop_token& stop, int file, int milliseconds);
    void check_can_grow() const;
    [[noreturn]] void fail(int error) const;

    std::string path_;
    std::string name_;
    descriptor file_;
    // A byte in this pipe wakes a read that waits for a quiet input.
    descriptor wake_reader_;
    descriptor wake_writer_;
    std::vector<char> chunk_;
};

}  // namespace support
