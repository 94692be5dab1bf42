// The codecs of what is stored after its length: strings, vectors, sets and maps.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/codec_base.hpp>
#include <tidegate/core/detail/codec/fields.hpp>

namespace tidegate::detail {

/// One level of lists within lists. A type that holds a list of itself would otherwise let a few
/// stored bytes overflow the stack.
class list_level {
public:
    list_level() noexcept { ++depth; }
    list_level(const list_level&) = delete;
    list_level& operator=(const list_level&) = delete;
    ~list_level() { --depth; }

    [[nodiscard]] bool is_too_deep() const noexcept { return level_ >= 256; }
    static constexpr const char* too_deep = "lists can be nested at most 256 deep";

private:
    static inline thread_local std::size_t depth = 0;
    std::size_t level_ = depth;
};

/// Writes `count`, and then calls `put_items` to write that many.
void put_list(std::size_t count, byte_writer& out, std::invocable auto put_items) {
    const list_level level;
    if (level.is_too_deep()) raise(errc::invalid_argument, list_level::too_deep);
    out.put_number(count);
    const std::size_t start = out.bytes().size();
    put_items();
    if (out.bytes().size() - start < count) {  // a reader would not believe the count
        raise(errc::invalid_argument, "a list's codec must write a byte for each item");
    }
}

/// Reads the count, and calls `get_item` that often. Callers reserve no memory for the items,
/// because damaged bytes may give a false count.
void get_list(byte_reader& in, std::invocable auto get_item) {
    const list_level level;
    if (level.is_too_deep()) in.fail(list_level::too_deep);
    for (auto left = in.get_count(); left > 0; --left) get_item();
}

template <>
struct standard_codec<std::string> {
    static void encode(std::string_view value, byte_writer& out) { out.put_string(value); }
    static std::string decode(byte_reader& in) { return std::string(in.get_string()); }
};

template <encodable T>
struct standard_codec<std::vector<T>> {
    static void encode(const std::vector<T>& values, byte_writer& out) {
        put_list(values.size(), out, [&] {
            for (const T& value : values) codec<T>{}.encode(value, out);
        });
    }
    static std::vector<T> decode(byte_reader& in) {
        std::vector<T> values;
        get_list(in, [&] { values.push_back(codec<T>{}.decode(in)); });
        return values;
    }
};

// Sets and maps are known by their template arguments, which spares every user of a codec four
// standard headers. A class that derives from one does not match, as it may hold more.
template <class T, class... Arguments>
inline constexpr bool has_arguments = false;

template <template <class...> class Template, class... Arguments>
inline constexpr bool has_arguments<Template<Arguments...>, Arguments...> = true;

template <class T, class... Items>
concept ordered_of =
    has_arguments<T, Items..., typename T::key_compare, typename T::allocator_type>;

template <class T, class... Items>
concept hashed_of = has_arguments<T, Items..., typename T::hasher, typename T::key_equal,
                                  typename T::allocator_type>;

/// A multiset or a multimap has no `insert_return_type`.
template <class T, class... Items>
concept unique_keys_of = (ordered_of<T, Items...> || hashed_of<T, Items...>)&&!has_fields<T> &&
                         requires { typename T::insert_return_type; };

template <class T>
concept stored_set = unique_keys_of<T, typename T::key_type> && encodable<typename T::key_type>;

template <class T>
concept stored_map = unique_keys_of<T, typename T::key_type, typename T::mapped_type> &&
                     encodable<typename T::key_type> && encodable<typename T::mapped_type>;

template <class T>
    requires stored_set<T> || stored_map<T>
struct standard_codec<T> {
    static void encode(const T& entries, byte_writer& out) {
        constexpr bool is_ordered = requires { typename T::key_compare; };
        put_list(entries.size(), out, [&] {
            // A key's bytes must stay the same if its container gets another order.
            if (!is_ordered || out.purpose() == encoding::key) return put_sorted(entries, out);
            for (const auto& entry : entries) put_entry(entry, out);
        });
    }

    static T decode(byte_reader& in) {
        T entries;
        get_list(in, [&] {
            const std::size_t before = entries.size();
            auto key = key_codec{}.decode(in);
            if constexpr (stored_map<T>) {
                entries.emplace_hint(entries.end(), std::move(key),
                                     codec<typename T::mapped_type>{}.decode(in));
            } else {
                entries.emplace_hint(entries.end(), std::move(key));
            }
            if (entries.size() == before) in.fail("a set or a map has the same key twice");
        });
        return entries;
    }

private:
    using key_codec = codec<typename T::key_type>;

    static void put_entry(const typename T::value_type& entry, byte_writer& out) {
        if constexpr (stored_map<T>) {
            key_codec{}.encode(entry.first, out);
            codec<typename T::mapped_type>{}.encode(entry.second, out);
        } else {
            key_codec{}.encode(entry, out);
        }
    }

    /// In the order of the entries' bytes, which depends on no hash and no history.
    static void put_sorted(const T& entries, byte_writer& out) {
        struct extent {
            std::size_t start;
            std::size_t size;
        };
        byte_writer unsorted(out.purpose());
        std::vector<extent> extents;
        extents.reserve(entries.size());
        for (const auto& entry : entries) {
            const std::size_t start = unsorted.bytes().size();
            put_entry(entry, unsorted);
            extents.push_back({start, unsorted.bytes().size() - start});
        }
        const auto bytes_of = [all = bytes_as_text(unsorted.bytes())](extent entry) {
            return all.substr(entry.start, entry.size);
        };
        std::ranges::sort(extents, {}, bytes_of);
        for (const extent entry : extents) out.put_encoded(bytes_of(entry));
    }
};

}  // namespace tidegate::detail
