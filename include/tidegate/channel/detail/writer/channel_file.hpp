// One checkpoint's file for a group of subtasks.
//
// Data is gathered by channel into a batch, and a batch is one write with one run of frames for
// each of its channels. Small buffers are copied and released at once; large ones are written from
// where they are.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/channel/channel_handle.hpp>
#include <tidegate/channel/detail/channel_format.hpp>
#include <tidegate/channel/detail/writer/staging_pages.hpp>
#include <tidegate/core/buffer.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/label.hpp>
#include <tidegate/files/path.hpp>
#include <tidegate/files/state_handle.hpp>

namespace tidegate::detail {

struct channel_file_options {
    /// If the group's data is less than this, each handle carries its own and no file is made.
    std::uint64_t inline_below = default_inline_below;
    bool sync = false;
    any_checksum checksum{};
    std::stop_token stop{};
    /// Random unless given. It is in the file and in its name.
    std::optional<std::uint64_t> label{};
};

/// Members are numbered from 0. After `seal()`, or a call that throws, it can only be destroyed,
/// which releases the buffers it holds and, unless it was sealed, leaves no file.
///
/// Thread safety: one thread at a time. Blocking: `append`, `flush` and `seal` may do I/O.
template <class Use = on_use>
class channel_file {
public:
    using state_list = deferred<std::vector<channel_state>, Use>;

    /// A batch is written once it has this many bytes, and the file has `inline_below`.
    static constexpr std::size_t batch_size = std::size_t{256} << 10U;
    static constexpr std::size_t copy_below = 2048;

    /// Does no I/O.
    channel_file(any_file_system files, const std::string& directory, checkpoint_id checkpoint,
                 std::size_t members, channel_file_options options = {})
        : files_(std::move(files)),
          options_(std::move(options)),
          checkpoint_(checkpoint),
          label_(options_.label ? *options_.label : random_bits()),
          path_(join_path(directory, file_name())),
          members_(members) {}

    channel_file(channel_file&&) = default;
    channel_file& operator=(channel_file&&) = default;

    void append(std::size_t member, channel_side side, channel_id channel, buffer data) {
        const const_bytes bytes = data.bytes();
        if (bytes.empty()) return;
        member_streams& of = members_.at(member);
        const stream_key key{side, channel};
        stream& to = of.last != nullptr && of.last_key == key ? *of.last : find_stream(of, key);
        waiting_ += bytes.size();
        if (bytes.size() >= copy_below || !to.staged.try_copy(bytes)) stage(to, data);
        if (waiting_ >= batch_size && !is_inline()) write_batch();
    }

    /// Releases every buffer so far, by writing the batch if that holds one.
    void flush() {
        if (!held_.empty()) write_batch();
    }

    /// For a member that will take no state: it gets an empty one, and no share of the file.
    void drop(std::size_t member) {
        for (auto& [key, each] : members_.at(member).streams) {
            waiting_ -= each.staged.size();
            std::erase(batch_, &each);
        }
        members_[member] = {};
    }

    /// Makes the file appear, if there is to be one, and returns each member's state.
    state_list seal() {
        const auto shares = static_cast<std::uint64_t>(std::ranges::count_if(
            members_, [](const member_streams& each) { return !each.streams.empty(); }));
        std::shared_ptr<shared_file<Use>> shared;
        if (shares > 0 && !is_inline()) {
            write_batch(true);
            shared = std::make_shared<shared_file<Use>>(files_, whole_file{path_, size_}, label_,
                                                        shares);
        }
        state_list states;
        states.reserve(members_.size());
        for (std::size_t i = 0; i < members_.size(); ++i) states.push_back(state_of(i, shared));
        if (shared) commit();
        file_.reset();
        held_.clear();
        return states;
    }

    [[nodiscard]] const std::string& path() const noexcept { return path_; }

private:
    struct stream {
        staged_bytes<Use> staged;  // its part of the batch
        channel_handle handle;
    };

    using stream_key = deferred<std::pair<channel_side, channel_id>, Use>;

    struct member_streams {
        std::map<stream_key, stream> streams;
        stream_key last_key;  // a channel's buffers tend to come together
        stream* last = nullptr;
    };

    [[nodiscard]] std::string file_name() const {
        return "channels-" + std::to_string(checkpoint_) + '-' + label_text(label_);
    }

    [[nodiscard]] bool is_inline() const noexcept {
        return !file_ && waiting_ < options_.inline_below;
    }

    [[gnu::noinline]] stream& find_stream(member_streams& of, const stream_key& key) {
        const auto [place, is_new] = of.streams.try_emplace(key);
        if (is_new) place->second.handle = {.channel = key.second, .frame_kind = next_kind_++};
        of.last_key = key;
        of.last = &place->second;
        return *of.last;
    }

    [[gnu::noinline]] void stage(stream& to, buffer& data) {
        if (to.staged.size() == 0) batch_.push_back(&to);
        if (data.size() < copy_below || is_inline()) return to.staged.copy(data.bytes(), pages_);
        to.staged.refer_to(data.bytes());
        held_.push_back(std::move(data));
    }

    [[gnu::noinline]] void write_batch(bool is_last = false) {
        std::array<std::byte, label_size> label{};
        if (!file_) {
            file_ = files_.create(path_, {.sync = options_.sync, .stop = options_.stop});
            gathered_.emplace_back(
                headers_.emplace_back(make_file_header(channel_file_format, options_.checksum)));
            size_ = frame_header_size;
            store_little_endian(label.data(), label_);
            const_bytes piece = label;
            gather_frame(label_frame, {&piece, 1});
        }
        for (stream* each : batch_) gather(*each);
        if (is_last) gather_frame(end_frame, {});
        file_->write(gathered_);
        gathered_.clear();
        headers_.clear();
        batch_.clear();
        held_.clear();
        pages_.reset();
        waiting_ = 0;
    }

    void gather(stream& from) {
        const std::uint64_t start = size_;
        for (std::span rest = from.staged.pieces(); !rest.empty();) {
            rest = gather_frame(from.handle.frame_kind, rest);
        }
        auto& extents = from.handle.extents;
        if (extents.empty() || extents.back().offset + extents.back().size != start) {
            extents.push_back({start, 0});
        }
        extents.back().size += size_ - start;
        from.handle.size += from.staged.size();
        from.staged.clear();
    }

    /// Returns what did not fit the frame.
    std::span<const_bytes> gather_frame(std::uint32_t kind, std::span<const_bytes> pieces) {
        frame_header& header = headers_.emplace_back();
        gathered_.emplace_back(header);
        const std::size_t first = gathered_.size();
        std::size_t size = 0;
        while (!pieces.empty() && size < max_channel_frame) {
            const std::size_t count = std::min(pieces[0].size(), max_channel_frame - size);
            gathered_.push_back(std::exchange(pieces[0], pieces[0].subspan(count)).first(count));
            size += count;
            if (pieces[0].empty()) pieces = pieces.subspan(1);
        }
        header =
            make_frame_header(size_, kind, std::span(gathered_).subspan(first), options_.checksum);
        size_ += frame_header_size + size;
        return pieces;
    }

    channel_state state_of(std::size_t member, const std::shared_ptr<shared_file<Use>>& shared) {
        deferred<channel_state_parts, Use> parts{.checkpoint = checkpoint_, .member = member};
        for (auto& [key, each] : members_[member].streams) {
            channel_handle& handle = parts.handles(key.first).emplace_back(std::move(each.handle));
            parts.file = shared;
            if (shared) continue;
            handle.size = each.staged.size();
            handle.frame_kind = 0;
            handle.bytes.reserve(each.staged.size());
            for (const const_bytes piece : each.staged.pieces()) {
                handle.bytes.insert(handle.bytes.end(), piece.begin(), piece.end());
            }
        }
        return channel_state(std::move(parts));
    }

    /// A commit can fail after the file has appeared, and then no handle would lead to it.
    void commit() {
        try {
            file_->commit();
        } catch (...) {
            if (error_code_of(std::current_exception()) == errc::already_exists) throw;
            try {
                files_.remove(path_);
            } catch (...) {  // the commit's failure is the cause, and the caller gets that
            }
            throw;
        }
    }

    any_file_system files_;
    channel_file_options options_;
    checkpoint_id checkpoint_;
    std::uint64_t label_;
    std::string path_;
    std::vector<member_streams> members_;
    std::uint32_t next_kind_ = first_channel_frame;

    std::vector<stream*> batch_;
    std::size_t waiting_ = 0;
    staging_pages<Use> pages_;
    deferred<std::vector<buffer>, Use> held_;

    deferred<std::optional<any_file_writer>, Use> file_;
    std::uint64_t size_ = 0;
    deferred<std::vector<const_bytes>, Use> gathered_;
    deferred<std::deque<frame_header>, Use> headers_;  // gathered_ points into it
};

}  // namespace tidegate::detail
