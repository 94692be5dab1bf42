// Where a `memory_output` keeps its bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <tidegate/checkpoint/detail/output/output_rules.hpp>
#include <tidegate/core/bytes.hpp>
#include <tidegate/core/detail/on_use.hpp>

namespace tidegate::detail {

template <class = on_use>
struct memory_medium {
    static std::string name() { return "the output"; }
    [[nodiscard]] std::uint64_t size() const { return contents.size(); }

    void read(std::uint64_t offset, std::span<std::byte> into) const {
        contents.copy(reinterpret_cast<char*>(into.data()), into.size(), offset);
    }
    void write(std::uint64_t offset, const_bytes bytes) {
        contents.replace(offset, bytes.size(), bytes_as_text(bytes));
    }
    void cut(std::uint64_t size) { contents.resize(size); }
    void keep_from(std::uint64_t offset) { kept.push_back(contents.substr(offset)); }
    static void tell_of_surplus(std::uint64_t /*count*/) {}

    std::string contents;
    std::vector<std::string> kept;
};

/// What the copies of one `memory_output` share.
template <class Use = on_use>
struct memory_output_state {
    explicit memory_output_state(bool overwrite) : output({}, overwrite) {}

    guarded_output<memory_medium<Use>> output;
    std::mutex mutex;
};

}  // namespace tidegate::detail
