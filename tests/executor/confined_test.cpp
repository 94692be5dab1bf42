// State that refuses everyone but its owner.
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include <tidegate/executor.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/threads.hpp"

using tidegate::confined;
using tidegate::errc;

TEST_CASE("confined state is open to the thread that made it and to no other", "[confined]") {
    confined<std::string> name{"tide"};
    name->append("gate");
    CHECK(*std::as_const(name) == "tidegate");

    const auto elsewhere = [](auto touch) {
        return test::on_other_thread([&] { return test::code_thrown_by(touch); });
    };
    CHECK(elsewhere([&] { *name = "taken"; }) == errc::wrong_thread);
    CHECK(elsewhere([&] { name->clear(); }) == errc::wrong_thread);
    CHECK(elsewhere([&] { return *std::as_const(name); }) == errc::wrong_thread);
    CHECK(elsewhere([&] { return std::as_const(name)->size(); }) == errc::wrong_thread);
    CHECK(*name == "tidegate");
}

TEST_CASE("a new thread does not inherit the confined state of one that has ended", "[confined]") {
    const auto count = test::on_other_thread([] { return std::make_unique<confined<int>>(7); });
    const auto read = [&] { return test::code_thrown_by([&] { return **count; }); };
    CHECK(test::on_other_thread(read) == errc::wrong_thread);
}

TEST_CASE("confined state can be made for a mailbox on another thread", "[confined]") {
    const tidegate::mailbox main;
    const auto count =
        test::on_other_thread([&] { return std::make_unique<confined<int>>(main.owner(), 7); });

    CHECK(**count == 7);
}

TEST_CASE("confined state obeys an owner of the user's own", "[confined]") {
    struct strand {
        const bool* running;
        [[nodiscard]] bool running_in_this_thread() const { return *running; }
    };
    bool running = false;
    confined<int, strand> count{strand{&running}, 7};

    CHECK_THROWS_WITH(*count, Contains("then(owner_executor, f)"));
    running = true;
    CHECK(*count == 7);
}

TEST_CASE("state confined to a mailbox never passes to another mailbox's thread", "[confined]") {
    std::optional<tidegate::mailbox> main(std::in_place);
    confined<int, tidegate::mailbox_executor> count{main->get_executor(), 7};
    main->close();
    CHECK(*count == 7);
    main.reset();

    const std::error_code code = test::on_other_thread([&] {
        const tidegate::mailbox successor;
        return test::code_thrown_by([&] { return *count; });
    });
    CHECK(code == errc::wrong_thread);
}
