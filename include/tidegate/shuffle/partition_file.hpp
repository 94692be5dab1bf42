// A partition as one file, of which each consumer reads only its own subpartition. docs/formats.md
// gives the layout.
//
//     tidegate::partition_writer writer{files, input, 2};  // for two consumers
//     writer.write(1, std::as_bytes(std::span(text)));
//     writer.commit();
//     tidegate::partition_reader reader{files, input, 1};
//     while (const auto block = reader.next()) std::cout << block->size() << " bytes\n";
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include <tidegate/core/codec.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/frames/reader.hpp>
#include <tidegate/files/detail/frames/writer.hpp>
#include <tidegate/shuffle/detail/partition_layout.hpp>
#include <tidegate/shuffle/partition_error.hpp>

namespace tidegate {

struct partition_file_options {
    any_checksum checksum{};
    /// For a writer: `commit` returns only once the file would survive a loss of power.
    bool sync = false;
    std::stop_token stop{};
};

/// Writes the file at the descriptor's `location`, which appears at `commit()` or never.
///
/// Thread safety: one thread at a time. Blocking: every call.
class partition_writer {
public:
    template <class = detail::on_use>
    partition_writer(const any_file_system& files, const partition_descriptor& partition,
                     std::size_t subpartitions, const partition_file_options& options = {})
        : frames_(files.create(partition.location, {.sync = options.sync, .stop = options.stop}),
                  detail::partition_format, options.checksum),
          index_{partition.id, std::vector<std::vector<std::uint64_t>>(subpartitions)} {}

    /// Adds a block, which the reader gets back whole. Each is one write, so make them large.
    template <class = detail::on_use>
    void write(std::size_t subpartition, const_bytes block) {
        std::vector<std::uint64_t>& offsets = index_.blocks_of(subpartition);
        offsets.push_back(frames_.write(detail::partition_block_frame, block));
    }

    /// Returns the file's size.
    template <class = detail::on_use>
    std::uint64_t commit() {
        byte_writer trailer;
        trailer.put_word(
            frames_.write(detail::partition_index_frame, detail::text_as_bytes(encode(index_))));
        frames_.write(detail::partition_trailer_frame, trailer.bytes());
        return frames_.commit();
    }

private:
    detail::frame_writer frames_;
    detail::partition_index index_;
};

/// Reads the blocks of one subpartition, in the order they were written.
///
/// Every `tidegate::error` comes as a `partition_error`. Its code is `errc::partition_lost` if the
/// file is missing, damaged or another partition's, or if a worker's own disk fails.
///
/// Thread safety: one thread at a time. Blocking: every call.
class partition_reader {
public:
    template <class = detail::on_use>
    partition_reader(const any_file_system& files, const partition_descriptor& partition,
                     std::size_t subpartition, const partition_file_options& options = {})
        : id_(partition.id), is_local_(partition.holder.has_value()) {
        try {
            frames_.emplace(files.open(partition.location, options.stop), partition.location,
                            detail::partition_format, options.checksum, read_ahead);
            blocks_ = std::move(read_index().blocks_of(subpartition));
        } catch (const error& failure) {
            raise_for_partition(failure);
        }
    }

    /// Valid until the next call. None after the last block.
    std::optional<const_bytes> next() {
        if (next_ == blocks_.size()) return std::nullopt;
        try {
            const const_bytes block = frame(blocks_[next_], detail::partition_block_frame).payload;
            ++next_;
            return block;
        } catch (const error& failure) {
            raise_for_partition(failure);
        }
    }

private:
    // Small, because what follows a block is usually another consumer's.
    static constexpr std::size_t read_ahead = std::size_t{64} << 10U;
    static constexpr std::uint64_t trailer_size = 2 * detail::frame_header_size + 8;

    detail::frame_view frame(std::uint64_t offset, std::uint32_t kind) {
        const detail::frame_view found = frames_->at(offset);
        if (found.kind != kind) frames_->fail(offset, "the frame is of the wrong kind");
        return found;
    }

    template <class = detail::on_use>
    detail::partition_index read_index() {
        const std::uint64_t size = frames_->size();
        if (size < trailer_size) frames_->fail(size, "it is cut short");
        const std::uint64_t offset =
            frames_->fields_of(frame(size - trailer_size, detail::partition_trailer_frame))
                .get_word();
        frame(size - detail::frame_header_size, detail::end_frame);
        auto index = decode<detail::partition_index>(
            frames_->fields_of(frame(offset, detail::partition_index_frame)));
        if (index.id != id_) frames_->fail(offset, "it holds " + to_string(index.id));
        for (const std::vector<std::uint64_t>& offsets : index.blocks) {
            if (std::ranges::adjacent_find(offsets, std::greater_equal()) == offsets.end()) {
                continue;
            }
            frames_->fail(offset, "its index has a block twice, or out of order");
        }
        return index;
    }

    [[noreturn]] void raise_for_partition(const error& failure) const {
        const auto code = static_cast<errc>(failure.code().value());
        const bool is_lost = code == errc::not_found || code == errc::damaged ||
                             code == errc::source_changed || (is_local_ && code == errc::io_error);
        throw partition_error(id_, detail::without_prefix(failure.what()),
                              is_lost ? errc::partition_lost : code);
    }

    partition_id id_;
    bool is_local_;
    std::optional<detail::frame_reader> frames_;
    std::vector<std::uint64_t> blocks_;
    std::size_t next_ = 0;
};

}  // namespace tidegate
