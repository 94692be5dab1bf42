// Copies a local file to an object, reading each byte only when the connection can take it.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include <tidegate/adapters/s3/detail/object_transfer.hpp>
#include <tidegate/files/detail/local/reader.hpp>

namespace tidegate::detail::s3 {

class upload final : public object_transfer {
public:
    upload(const copy_request& wanted, const write_options& options, std::uint64_t part_size,
           progress_meter progress)
        : object_transfer(wanted, options, std::move(progress)), file_(wanted.source) {
        plan(file_.size(), part_size);
    }

private:
    std::optional<request> whole(target_object& target, std::uint64_t size,
                                 std::uint64_t part_size) override {
        if (size > part_size) return std::nullopt;
        return target.put(slice(0, size));
    }

    request part(target_object& target, std::uint64_t from, std::uint64_t length) override {
        return target.put_part(slice(from, length));
    }

    payload slice(std::uint64_t from, std::uint64_t length) {
        return {length, [this, from, reach = progress().for_one_request()](
                            std::uint64_t at, std::span<std::byte> into) mutable {
                    reach(at + file_.read(from + at, into));
                }};
    }

    local_reader file_;
};

}  // namespace tidegate::detail::s3
