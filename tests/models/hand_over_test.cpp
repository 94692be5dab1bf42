// The smaller hand-overs: tickets, and the channel-state writer's turns and blocks.
#include "model.hpp"
// The library comes after the shim.
#include <array>
#include <optional>

#include <tidegate/channel/detail/writer/packer.hpp>
#include <tidegate/channel/detail/writer/waker.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/order/epoch_manager.hpp>

namespace model {
namespace {

using epochs = tidegate::epoch_manager<>;

/// For models in which a dropped ticket's failure may go unread.
struct quiet_hook {
    quiet_hook() {
        tidegate::set_unread_failure_hook([](const std::exception_ptr& /*unread*/) {});
    }
    ~quiet_hook() { tidegate::set_unread_failure_hook({}); }
};

bool admits_a_record(epochs& manager) {
    try {
        manager.on_record().complete();
        return true;
    } catch (const tidegate::error& refusal) {
        expect(refusal.code() == tidegate::errc::ticket_dropped);
        return false;
    }
}

const check drop_is_noticed("a ticket dropped on another thread stops later records", [] {
    epochs manager;
    epochs::ticket lost = manager.on_record();
    manager.on_non_record(tidegate::epoch_mode::parallel, [] { expect(false); });
    together({[&] { admits_a_record(manager); }, [&] { lost = {}; }});
    expect(!admits_a_record(manager));
});

const check oldest_drop_counts("of two tickets dropped at once, the older epoch's is noticed", [] {
    const quiet_hook quiet;  // the newer epoch may fail first
    epochs manager;
    epochs::ticket older = manager.on_record();
    manager.on_non_record(tidegate::epoch_mode::parallel, [] { expect(false); });
    epochs::ticket newer = manager.on_record();
    together({[&] { spin_until([&] { return manager.status().failed.has_value(); }); },
              [&] { older = {}; }, [&] { newer = {}; }});
    expect(manager.status().failed == manager.status().oldest && manager.failure() != nullptr);
});

const check last_ticket_frees("tickets on other threads may outlive their manager", [] {
    const quiet_hook quiet;
    std::optional<epochs> manager(std::in_place);
    epochs::ticket first = manager->on_record();
    epochs::ticket second = manager->on_record();
    together({[&] { manager.reset(); }, [&] { first = {}; }, [&] { second = {}; }});
});

const check turns_do_not_overlap("a writer's turns follow each other and miss no news", [] {
    struct consumer final : tidegate::detail::writer_waker<> {
        consumer() : writer_waker(tidegate::inline_executor{}) {}
        using writer_waker::waker;

        bool take_turn(bool /*is_dropped*/) noexcept override {
            seen = news.load(std::memory_order_relaxed);
            return false;
        }

        atomic<int> news{0};
        int seen = 0;
    };
    const auto shared = std::make_shared<consumer>();
    const auto bring_news = [&, wake = shared->waker()] {
        shared->news.fetch_add(1, std::memory_order_relaxed);
        wake();
    };
    together({bring_news, bring_news, bring_news});
    expect(shared->seen == 3);
});

const check block_is_read_first("a packer reuses a block only after it has been read", [] {
    tidegate::detail::writer_packer<> packer;
    const auto pack = [&](std::byte value) {
        expect(packer.take_free_block());
        packer.append({&value, 1});
        return packer.take_run();
    };
    tidegate::buffer first = pack(std::byte{1});
    const auto read = [&] {
        expect(tidegate::buffer(std::move(first)).bytes()[0] == std::byte{1});
    };
    together({[&] { pack(std::byte{2}); }, read});
});

}  // namespace
}  // namespace model
