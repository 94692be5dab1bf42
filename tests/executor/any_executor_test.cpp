#include <optional>

#include <tidegate/future.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"

TEST_CASE("an any_executor runs work where the executor inside it would") {
    std::optional<tidegate::mailbox> main(std::in_place);
    const tidegate::any_executor place = main->get_executor();
    const auto seven = [] { return 7; };

    auto answer = tidegate::async(place, seven);
    CHECK(!answer.is_ready());
    const int got = main->run_until(std::move(answer));
    CHECK(got == 7);

    main.reset();
    CHECK(test::code_of(tidegate::async(place, seven)) == tidegate::errc::executor_closed);
}
