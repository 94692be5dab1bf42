// A hash table whose entries stay put and cost no heap call.
#pragma once

#include <concepts>
#include <cstdint>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/order/detail/runner/key_index.hpp>

namespace tidegate::detail {

template <std::move_constructible Key, std::default_initializable Value>
struct key_entry : Value, pooled {
    key_entry(Key&& k, std::uint64_t h) : key(std::move(k)), hash(h) {}

    const Key key;
    const std::uint64_t hash;
    key_entry* chain = nullptr;
};

/// A `key_index` that owns its nodes.
template <std::move_constructible Key, std::default_initializable Value, class Hash, class Equal>
class key_table : key_index<Key, key_entry<Key, Value>, Hash, Equal> {
    using index = key_index<Key, key_entry<Key, Value>, Hash, Equal>;

public:
    using entry = key_entry<Key, Value>;

    key_table() = default;
    key_table(const key_table&) = delete;
    key_table& operator=(const key_table&) = delete;

    ~key_table() {
        for_each([](entry& each) { delete &each; });
    }

    using index::find;
    using index::for_each;
    using index::shrink;
    using index::size;

    entry& insert(Key&& key, std::uint64_t hash) {
        this->make_room();
        auto* added = new entry(std::move(key), hash);
        this->add(*added);
        return *added;
    }

    [[gnu::always_inline]] void erase(entry& gone) noexcept {
        this->remove(gone);
        delete &gone;
    }
};

}  // namespace tidegate::detail
