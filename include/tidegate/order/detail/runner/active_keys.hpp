// The keys of a `keyed_runner` that have work.
//
// Most keys have one task at a time. Such a task is *lone*: its job is itself the key's node in the
// table. The key gets an *entry*, with a queue for more tasks, when somebody looks the key up.
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/order/detail/runner/key_index.hpp>

namespace tidegate::detail {

/// The part of a job, or of an entry, that the table links. It is unset until then.
template <std::copy_constructible Key>
struct key_node {
    key_node() noexcept {}  // NOLINT(modernize-use-equals-default): leaves `key` unconstructed
    key_node(const key_node&) = delete;
    key_node& operator=(const key_node&) = delete;
    ~key_node() {}  // NOLINT(modernize-use-equals-default): the table destroys `key`

    std::uint64_t hash;
    key_node* chain;
    union {
        Key key;
    };
    bool is_lone = false;  // a job that is in the table
};

/// `Job` is a `runner_job`, and `State` has a `key_queue` of those.
template <std::copy_constructible Key, class Job, class State, class Hash, class Equal>
class active_keys {
    using node = key_node<Key>;

public:
    struct entry : node, State, pooled {
        template <class K>
        entry(K&& given, std::uint64_t its_hash) {
            std::construct_at(std::addressof(this->key), std::forward<K>(given));
            this->hash = its_hash;
        }
        entry(const entry&) = delete;
        entry& operator=(const entry&) = delete;
        ~entry() { std::destroy_at(std::addressof(this->key)); }
    };

    /// Where a key is, or would go.
    struct position {
        entry* found;
        std::uint64_t hash;
    };

    active_keys() = default;
    active_keys(const active_keys&) = delete;
    active_keys& operator=(const active_keys&) = delete;

    ~active_keys() {
        index_.for_each([this](node& each) {
            each.is_lone ? erase_lone(each) : erase(static_cast<entry&>(each));
        });
        for (Job* rest = dropped_.load(std::memory_order_relaxed); rest != nullptr;) {
            delete std::exchange(rest, static_cast<Job*>(rest->next));
        }
    }

    [[nodiscard]] std::size_t size() const noexcept { return index_.size(); }

    /// Throws `errc::invalid_argument` for a key that could never be found.
    [[nodiscard, gnu::always_inline]] position find(const Key& key) {
        const auto [found, hash] = index_.find(key);
        if (found == nullptr) return {nullptr, hash};
        if (!found->is_lone) return {static_cast<entry*>(found), hash};
        return {&give_entry(static_cast<Job&>(*found)), hash};
    }

    entry& insert(Key&& key, std::uint64_t hash) {
        index_.make_room();
        auto* added = new entry(std::move(key), hash);
        index_.add(*added);
        return *added;
    }

    void erase(entry& gone) noexcept {
        index_.remove(gone);
        delete &gone;
    }

    /// The key may be moved out of `holder` at any time, so the task must have no way to see it.
    [[gnu::always_inline]] void insert_lone(node& holder, Key&& key, std::uint64_t hash) {
        index_.make_room();
        std::construct_at(std::addressof(holder.key), std::move(key));
        holder.hash = hash;
        holder.is_lone = true;
        index_.add(holder);
    }

    [[gnu::always_inline]] void erase_lone(node& holder) noexcept {
        index_.remove(holder);
        end_lone(holder);
    }

    /// Frees a job along with the table. A closed executor drops a job on any thread, which cannot
    /// take it out of the table.
    void keep_dropped(Job& job) noexcept {
        // Only the destructor reads the list, and the runner's count of references publishes it.
        job.next = dropped_.exchange(&job, std::memory_order_relaxed);
    }

    template <std::invocable<entry&> Visit>
    void for_each_entry(Visit visit) const {
        index_.for_each([&](node& each) {
            if (!each.is_lone) visit(static_cast<entry&>(each));
        });
    }

    /// Calls `visit(key, depth, record)` with each key, the number of its tasks, and the number of
    /// the submission that its holder stems from.
    template <std::invocable<const Key&, std::size_t, std::uint64_t> Visit>
    void for_each_key(Visit visit) const {
        index_.for_each([&](const node& each) {
            if (each.is_lone) return visit(each.key, 1, static_cast<const Job&>(each).rank.record);
            const auto& shared = static_cast<const entry&>(each);
            visit(each.key, shared.depth(), shared.holder_record());
        });
    }

private:
    static void end_lone(node& holder) noexcept {
        holder.is_lone = false;
        std::destroy_at(std::addressof(holder.key));
    }

    [[gnu::noinline]] entry& give_entry(Job& holder) {
        auto* added = new entry(std::move_if_noexcept(holder.key), holder.hash);
        added->join_as_holder(holder);
        holder.own_key = added;
        index_.replace(holder, *added);
        end_lone(holder);
        return *added;
    }

    key_index<Key, node, Hash, Equal> index_;
    std::atomic<Job*> dropped_{nullptr};
};

}  // namespace tidegate::detail
