// What the checks of sinks and of outputs share: a destination for each check.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <tidegate/core/callback.hpp>
#include <tidegate/files/detail/conformance/scratch.hpp>
#include <tidegate/flow/sink.hpp>

namespace tidegate::detail::conformance {

template <class Open, class Read>
struct sink_trial {
    using sink = std::invoke_result_t<Open&, const std::string&>;

    sink open() { return open_named(name); }

    /// What the destination shows once `through` has been flushed.
    auto contents(sink& through) {
        if constexpr (flushes_later<sink>) call_to_end([&] { return through.flush(); });
        return read_named(name);
    }

    Open& open_named;
    Read& read_named;
    std::string name{};
};

/// Gives each check a copy of `trial` with a destination of its own.
template <class Trial>
std::vector<std::string> run_sink_checks(std::span<const promise_check<Trial>> promises,
                                         const Trial& trial) {
    std::vector<std::string> broken;
    const std::string run = unique_label();
    for (std::size_t index = 0; index < promises.size(); ++index) {
        Trial own = trial;
        own.name = "check-" + run + '-' + std::to_string(index);
        note_if_broken(broken, promises[index].promise, [&] { promises[index].check(own); });
    }
    return broken;
}

}  // namespace tidegate::detail::conformance
