// Storage that is reused but never freed, so that a stale executor handle still points at a queue.
//
// The alternative, a reference count, would put two contended atomic operations in every hop.
// Memory is bounded by the largest number of executors that were ever alive at once.
#pragma once

#include <algorithm>
#include <concepts>
#include <deque>
#include <mutex>
#include <vector>

#include <tidegate/core/visibility.hpp>

namespace tidegate::detail {

/// Borrows a `T` for its own lifetime. The `T` is in whatever state its last borrower left it.
/// `T` must be process-wide too, or each shared library gets a store of its own.
template <std::default_initializable T>
class TIDEGATE_PROCESS_WIDE recycled {
public:
    recycled() {
        store& shared = the_store();
        const std::lock_guard lock(shared.mutex);
        if (shared.unused.empty()) {
            // Room to give it back, so that the destructor does not allocate.
            if (shared.unused.capacity() <= shared.all.size()) {
                shared.unused.reserve(2 * shared.all.size() + 1);
            }
            shared.unused.push_back(&shared.all.emplace_back());
        }
        object_ = shared.unused.back();
        shared.unused.pop_back();
    }

    recycled(const recycled&) = delete;
    recycled& operator=(const recycled&) = delete;

    ~recycled() {
        store& shared = the_store();
        const std::lock_guard lock(shared.mutex);
        shared.unused.push_back(object_);
    }

    T& operator*() const noexcept { return *object_; }
    T* operator->() const noexcept { return object_; }

    /// Looks at every `T`, borrowed or not.
    template <std::predicate<const T&> Predicate>
    static bool any_of(Predicate predicate) {
        store& shared = the_store();
        const std::lock_guard lock(shared.mutex);
        return std::any_of(shared.all.begin(), shared.all.end(), predicate);
    }

private:
    struct store {
        std::mutex mutex;
        std::deque<T> all;
        std::vector<T*> unused;
    };

    TIDEGATE_PROCESS_WIDE static store& the_store() {
        static auto* const instance = new store;
        return *instance;
    }

    T* object_;
};

}  // namespace tidegate::detail
