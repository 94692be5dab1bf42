// A stop source of one's own, which also follows the caller's token.
#pragma once

#include <stop_token>

#include <tidegate/executor/inline_executor.hpp>

namespace tidegate::detail {

class stop_link {
public:
    explicit stop_link(const std::stop_token& outer) : follow_(outer, forwarder{source_}) {}

    [[nodiscard]] std::stop_token token() const noexcept { return source_.get_token(); }

    void request_stop() const noexcept { forwarder{source_}(); }

private:
    struct forwarder {
        // Through a copy, as the work may end and destroy the link inside the request. As inline
        // work, so that a long chain of links does not overflow the stack.
        void operator()() const noexcept {
            run_inline([copy = source]() mutable { copy.request_stop(); });
        }

        std::stop_source source;
    };

    std::stop_source source_;
    std::stop_callback<forwarder> follow_;
};

}  // namespace tidegate::detail
