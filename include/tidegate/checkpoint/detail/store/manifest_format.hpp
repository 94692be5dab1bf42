// The bytes of a checkpoint store's records. docs/formats.md gives the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/checkpoint/manifest.hpp>
#include <tidegate/core/codec.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/frames/reader.hpp>
#include <tidegate/files/detail/frames/writer.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate::detail {

inline constexpr file_format manifest_format{"TGMANIFE", 2, "a checkpoint manifest"};

/// A checkpoint, or a record that only takes its number: a new writer's claim, or a placeholder.
struct manifest_record {
    std::uint64_t number = 0;    // as in its file's name
    std::uint64_t writer = 0;    // the number of its writer's claim
    std::uint64_t previous = 0;  // the number of the record that it follows, or 0
    std::optional<checkpoint_manifest> checkpoint{};
    std::string store_id{};  // empty in version 1
};

/// Paths under `root` are stored without it, so that the store can be moved.
template <class Use = on_use>
class manifest_codec {
    using record_type = deferred<manifest_record, Use>;
    using handle_type = deferred<state_handle, Use>;

public:
    /// `root` ends with a slash.
    explicit manifest_codec(std::string_view root,
                            std::uint16_t version_to_read = manifest_format.version) noexcept
        : root_(root), version_(version_to_read) {}

    void encode(const record_type& record, byte_writer& out) const {
        out.put_number(record.number);
        out.put_number(record.writer);
        out.put_number(record.previous);
        out.put_string(record.store_id);
        out.put_number(record.checkpoint ? 1 : 0);
        if (!record.checkpoint) return;
        out.put_number(record.checkpoint->id);
        put(record.checkpoint->settings, out);
        put(record.checkpoint->shapes, out);
        put(record.checkpoint->sources, out);
        put(record.checkpoint->outputs, out);
        out.put_number(record.checkpoint->states.size());
        for (const saved_state& state : record.checkpoint->states) {
            out.put_string(state.name);
            out.put_string(state.description);
            out.put_number(state.handles.size());
            for (const handle_type& handle : state.handles) put_handle(handle, out);
        }
    }

    record_type decode(byte_reader& in) const {
        record_type record{in.get_number(), in.get_number(), in.get_number()};
        if (record.previous >= record.number) in.fail("it follows a later record");
        if (version_ >= 2) record.store_id = in.get_string();
        if (in.get_number(1) == 0) return record;
        auto& checkpoint = record.checkpoint.emplace();
        checkpoint.id = in.get_number();
        get(checkpoint.settings, in);
        if (version_ >= 2) get(checkpoint.shapes, in);
        get(checkpoint.sources, in);
        get(checkpoint.outputs, in);
        for (std::size_t states = in.get_count(); states > 0; --states) {
            auto& state = checkpoint.states.emplace_back();
            state.name = in.get_string();
            state.description = in.get_string();
            for (std::size_t handles = in.get_count(); handles > 0; --handles) {
                state.handles.push_back(get_handle(in));
            }
        }
        return record;
    }

private:
    enum handle_kind : std::uint64_t { whole, range, bytes };

    template <encodable T>
    static void put(const T& value, byte_writer& out) {
        codec<T>::encode(value, out);
    }

    template <encodable T>
    static void get(T& value, byte_reader& in) {
        value = codec<T>::decode(in);
    }

    void put_handle(const handle_type& handle, byte_writer& out) const {
        if (const auto* file = std::get_if<whole_file>(&handle)) {
            out.put_number(whole);
            put_path(file->path, out);
            out.put_number(file->size);
        } else if (const auto* part = std::get_if<file_range>(&handle)) {
            out.put_number(range);
            put_path(part->path, out);
            out.put_number(part->offset);
            out.put_number(part->size);
        } else {
            out.put_number(bytes);
            out.put_string(bytes_as_text(std::get<inline_bytes>(handle).bytes));
        }
    }

    handle_type get_handle(byte_reader& in) const {
        const std::uint64_t kind = in.get_number(bytes);
        if (kind == bytes) {
            const const_bytes stored = text_as_bytes(in.get_string());
            return inline_bytes{{stored.begin(), stored.end()}};
        }
        std::string path = get_path(in);
        const std::uint64_t first = in.get_number();
        if (kind == whole) return whole_file{std::move(path), first};
        const std::uint64_t size = in.get_number(UINT64_MAX - first);
        return file_range{std::move(path), first, size};
    }

    void put_path(std::string_view path, byte_writer& out) const {
        const bool inside = path.starts_with(root_);
        out.put_number(inside ? 1 : 0);
        out.put_string(path.substr(inside ? root_.size() : 0));
    }

    std::string get_path(byte_reader& in) const {
        if (in.get_number(1) == 0) return std::string(in.get_string());
        const std::string_view name = in.get_string();
        try {
            return join_path(root_, name);
        } catch (const error&) {
            in.fail("a path leads out of the store");
        }
    }

    std::string_view root_;
    std::uint16_t version_;
};

}  // namespace tidegate::detail
