// Where a stream stands in its flow, and how a keyed stream is joined to the stage that takes it.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/plan.hpp>
#include <tidegate/flow/detail/typed/join_logic.hpp>
#include <tidegate/flow/detail/typed/steps.hpp>

namespace tidegate::detail {

/// The ports whose rows make up a stream. There are several after a merge.
template <class = on_use>
struct basic_stream_ports {
    [[nodiscard]] flow_plan& flow() const {
        if (!plan)
            raise(errc::no_state, "this stream is empty: nothing feeds it, or it was moved from");
        plan->check_is_open();
        return *plan;
    }

    void check_is_of(const flow_plan& other) const {
        if (&flow() != &other) raise(errc::invalid_argument, "these streams belong to two flows");
    }

    void add(const std::shared_ptr<flow_plan>& of, std::size_t port) {
        if (!plan) plan = of;
        check_is_of(*of);
        ports.push_back(port);
    }

    std::shared_ptr<flow_plan> plan;
    std::vector<std::size_t> ports;
};

using stream_ports = basic_stream_ports<>;

/// The way from one stream into a keyed stage.
template <class Key, class Chain, class KeyOf>
struct keyed_input {
    [[nodiscard]] const stream_ports& origin() const noexcept { return from; }

    template <class Wrap>
    void connect(std::size_t stage, Wrap wrap) const {
        using end = into_stage<Key, KeyOf, Wrap>;
        for (const std::size_t port : from.ports) {
            from.flow().add_edge(new fused_step<Chain, end>(chain, end{key_of, wrap}), port, true,
                                 stage);
        }
    }

    stream_ports from;
    Chain chain;
    KeyOf key_of;
};

/// The ways from two streams into a stage whose record is the variant `Either`.
template <class Either, class Left, class Right>
struct two_inputs {
    [[nodiscard]] const stream_ports& origin() const noexcept { return left.origin(); }

    template <class Wrap>
    void connect(std::size_t stage, Wrap wrap) const {
        left.connect(stage, on_side<Either, 0, Wrap>{wrap});
        right.connect(stage, on_side<Either, 1, Wrap>{wrap});
    }

    Left left;
    Right right;
};

/// Lets the classes of streams reach into each other.
struct stream_access {
    template <class Stream>
    static stream_ports& ports_of(Stream& stream) noexcept {
        return stream.from_;
    }

    template <class Stream, class... Parts>
    static Stream make(Parts&&... parts) {
        return Stream(std::forward<Parts>(parts)...);
    }
};

}  // namespace tidegate::detail
