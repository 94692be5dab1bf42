// What a checkpoint store shares with its calls, which may outlive it.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

#include <tidegate/checkpoint/detail/store/manifest_log.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/executor/strand.hpp>

namespace tidegate::detail {

template <class Use>
struct store_state {
    store_state(const any_executor& io, const manifest_directory<Use>& directory,
                checkpoint_retention retention)
        : calls(io), unlisted(directory), log(directory, std::move(retention)) {}

    const strand<any_executor> calls;
    const manifest_directory<Use> unlisted;  // for callers outside the strand to copy
    manifest_log<Use> log;
    std::atomic<std::size_t> pending = 0;
};

/// Counts a call as pending for as long as this object lives.
template <class Use>
struct pending_store_call {
    explicit pending_store_call(std::shared_ptr<store_state<Use>> of) : state(std::move(of)) {
        ++state->pending;
    }
    pending_store_call(pending_store_call&&) noexcept = default;
    ~pending_store_call() {
        if (state) --state->pending;
    }

    std::shared_ptr<store_state<Use>> state;
};

}  // namespace tidegate::detail
