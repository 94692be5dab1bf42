// Storage that is reused but never freed, so that a stale executor handle still points at a queue.
//
// The alternative, a reference count, would put two contended atomic operations in every hop.
// Memory is bounded by the largest number of executors that were ever alive at once.
#pragma once

#include <concepts>
#include <mutex>
#include <utility>

#include <tidegate/core/detail/visibility.hpp>

namespace tidegate::detail {

/// Borrows a `T` for its own lifetime. The `T` is in whatever state its last borrower left it.
/// `T` must be process-wide too, or each shared library gets a store of its own.
template <std::default_initializable T>
class TIDEGATE_PROCESS_WIDE recycled {
public:
    recycled() {
        store& shared = the_store();
        const std::lock_guard lock(shared.mutex);
        if (shared.unused == nullptr) shared.unused = shared.all = new slot(shared.all);
        slot_ = std::exchange(shared.unused, shared.unused->next_unused);
    }

    recycled(const recycled&) = delete;
    recycled& operator=(const recycled&) = delete;

    ~recycled() {
        store& shared = the_store();
        const std::lock_guard lock(shared.mutex);
        slot_->next_unused = std::exchange(shared.unused, slot_);
    }

    T& operator*() const noexcept { return slot_->object; }
    T* operator->() const noexcept { return &slot_->object; }

    /// Looks at every `T`, borrowed or not.
    template <std::predicate<T&> Predicate>
    static bool any_of(Predicate predicate) {
        store& shared = the_store();
        const std::lock_guard lock(shared.mutex);
        slot* each = shared.all;
        while (each != nullptr && !predicate(each->object)) each = each->older;
        return each != nullptr;
    }

    template <std::invocable<T&> Visit>
    static void for_each(Visit visit) {
        any_of([&](T& each) {
            visit(each);
            return false;
        });
    }

private:
    struct slot {
        explicit slot(slot* before) : older(before) {}

        T object;
        slot* older;
        slot* next_unused = nullptr;
    };

    struct store {
        std::mutex mutex;
        slot* all = nullptr;
        slot* unused = nullptr;
    };

    TIDEGATE_PROCESS_WIDE static store& the_store() {
        static auto* const instance = new store;
        return *instance;
    }

    slot* slot_;
};

}  // namespace tidegate::detail
