// The locks, counts and pools that the other protocols are built on.
#include "model.hpp"
// The library comes after the shim.
#include <array>
#include <mutex>

#include <tidegate/core/detail/node_pool.hpp>
#include <tidegate/core/detail/ref_counted.hpp>
#include <tidegate/core/detail/spin_lock.hpp>

namespace model {
namespace {

const check spin_lock_excludes("a spin lock hands its data from holder to holder", [] {
    tidegate::detail::spin_lock lock;
    int count = 0;
    const auto add = [&] {
        const std::lock_guard guard(lock);
        ++count;
    };
    together({add, add, add});
    expect(count == 3);
});

const check last_reference_frees("the last reference frees an object after every use of it", [] {
    struct counted : tidegate::detail::ref_counted<counted> {
        parcel contents{7};
    };
    counted::ref first(new counted);
    counted::ref second = first->share();
    together({[&] { expect(counted::ref(std::move(first))->contents.number() == 7); },
              [&] { expect(counted::ref(std::move(second))->share()->contents.number() == 7); }});
});

const check blocks_have_one_user("a block that crosses the depot has one user at a time", [] {
    namespace pool = tidegate::detail::node_pool;
    constexpr std::size_t bytes = 16;
    const auto use_one = [] {
        int* block = new (pool::allocate(bytes)) int(1);
        yield();
        expect(*block == 1);
        pool::deallocate(block, bytes);
    };
    // It fills its list and its spare bundle, and then one more block sends a bundle to the depot.
    signal is_nearly_full;
    const auto overflow = [&] {
        for (std::size_t count = 0; count < 2 * pool::bundle_blocks; ++count) {
            pool::deallocate(::operator new(bytes), bytes);
        }
        is_nearly_full.raise();
        int* block = new (pool::allocate(bytes)) int(2);
        pool::deallocate(block, bytes);
        pool::deallocate(::operator new(bytes), bytes);
    };
    const auto take = [&] {
        is_nearly_full.wait();
        use_one();
    };
    together({overflow, take, take});
    pool::delete_blocks(pool::depots[pool::class_of(bytes)].take());
});

}  // namespace
}  // namespace model
