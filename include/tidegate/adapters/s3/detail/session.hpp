// A set of connections, and the requests under way on them with their retries.
#pragma once

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <list>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <utility>

#include <curl/curl.h>

#include <tidegate/adapters/s3/detail/address.hpp>
#include <tidegate/adapters/s3/detail/credential_store.hpp>
#include <tidegate/adapters/s3/detail/exchange.hpp>
#include <tidegate/adapters/s3/detail/failure.hpp>
#include <tidegate/adapters/s3/detail/retry_schedule.hpp>
#include <tidegate/adapters/s3/detail/signer.hpp>
#include <tidegate/adapters/s3/detail/store.hpp>
#include <tidegate/core/result.hpp>

namespace tidegate::detail::s3 {

/// Hears how a session's requests end, each exactly once. A null failure is a success.
class request_owner {
public:
    virtual void ended(std::exception_ptr failure) noexcept = 0;

protected:
    ~request_owner() = default;
};

/// Thread safety: one thread at a time, except for `wake`. Nothing moves outside `advance`.
class session {
public:
    explicit session(store& with) : store_(with), signer_(with.options.region) {
        if (!multi_) throw std::bad_alloc();
        // By default the cache shrinks whenever few requests are under way.
        check(curl_multi_setopt(
            multi_.get(), CURLMOPT_MAXCONNECTS,
            static_cast<long>(std::min<std::size_t>(with.options.connections, 1 << 16))));
    }

    session(const session&) = delete;
    session& operator=(const session&) = delete;

    ~session() {
        for (slot& each : slots_) detach(each);
    }

    [[nodiscard]] bool has_room() const noexcept { return busy_ < store_.options.connections; }

    void start(request asked, request_owner& owner) {
        auto free = std::ranges::find(slots_, nullptr, &slot::owner);
        slot& place = free == slots_.end() ? slots_.emplace_back(store_.options) : *free;
        place.asked = std::move(asked);
        place.owner = &owner;
        place.attempts = 0;
        place.retries.emplace(store_.options, place.asked->method == "DELETE");
        place.next_attempt = {};
        place.give_up = never;
        ++busy_;
    }

    /// Ends the requests of `owner` as cancelled: now, or within the grace that their kind has.
    void stop(const request_owner& owner) {
        for (slot& each : slots_) {
            if (each.owner != &owner || each.give_up != never) continue;
            if (outlasts_stop(each)) {
                each.give_up = clock::now() + store_.options.stop_grace;
            } else {
                release(each, stock_failure<errc::cancelled>());
            }
        }
    }

    /// Moves what bytes can move. If that gives the owners nothing new to act on, it first waits.
    void advance() {
        for (slot& each : slots_) {
            if (each.owner && !each.attached && each.next_attempt <= clock::now()) {
                guarded(each, [&] { attempt(each); });
            }
        }
        check(curl_multi_poll(multi_.get(), nullptr, 0, patience(), nullptr));
        int running = 0;
        check(curl_multi_perform(multi_.get(), &running));
        const clock::time_point now = clock::now();
        collect();
        for (slot& each : slots_) {
            if (each.owner) guarded(each, [&] { enforce_deadlines(each, now); });
        }
        released_ = false;
    }

    /// Ends the wait in `advance`, or the next one.
    void wake() noexcept { curl_multi_wakeup(multi_.get()); }

private:
    static constexpr clock::time_point never = clock::time_point::max();

    // Free without an owner. With one, an attempt is either attached to libcurl or due later.
    struct slot {
        explicit slot(const s3_options& options) : wire(options, this) {}

        exchange wire;
        request_owner* owner = nullptr;
        std::optional<request> asked;
        shared_credentials keys;
        std::size_t attempts = 0;
        std::optional<retry_schedule> retries;
        bool attached = false;
        clock::time_point next_attempt;
        clock::time_point give_up = never;
    };

    static void check(CURLMcode code) {
        if (code == CURLM_OK) return;
        raise(errc::io_error, std::string("libcurl failed: ") + curl_multi_strerror(code));
    }

    static CURLM* make_multi() {
        static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
        if (initialised != CURLE_OK) raise(errc::io_error, "libcurl could not be initialised");
        return curl_multi_init();
    }

    static bool outlasts_stop(const slot& each) {
        const on_stop kind = each.asked->when_stopped;
        return kind == on_stop::carry_on ||
               (kind == on_stop::await_if_sent && each.attached && each.wire.sent_whole());
    }

    void guarded(slot& each, std::invocable auto step) {
        if (auto failure = result<void>::of(step).failure()) release(each, std::move(failure));
    }

    [[nodiscard]] bool has_attempts_left(const slot& each) const noexcept {
        return each.attempts < each.retries->most_attempts(store_.has_answered());
    }

    void attempt(slot& each) {
        ++each.attempts;
        try {
            each.keys = store_.credentials.current();
        } catch (...) {  // The provider asks a service too, whose trouble may pass.
            if (!has_attempts_left(each)) throw;
            each.next_attempt = clock::now() + each.retries->pause_after(0);
            return;
        }
        const request& asked = *each.asked;
        const address to = store_.base.locate(asked.object, asked.query);
        fields headers = store_.headers_for(asked);
        each.wire.prepare(asked, to,
                          signer_.sign(asked.method, to, std::move(headers), *each.keys,
                                       timestamp_of(store_.now())));
        check(curl_multi_add_handle(multi_.get(), each.wire.handle()));
        each.attached = true;
    }

    void collect() {
        int left = 0;
        while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &left)) {
            const CURLcode code = message->data.result;
            void* place = nullptr;
            curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &place);
            slot& each = *static_cast<slot*>(place);
            guarded(each, [&] { judge(each, each.wire.conclude(code)); });
        }
    }

    void judge(slot& each, response answer) {
        detach(each);
        const request& asked = *each.asked;
        answer.repeated = answer.repeated || each.attempts > 1;
        store_.note(answer);
        if (answer.succeeded()) {
            if (asked.on_success) asked.on_success(answer);
            return release(each, nullptr);
        }
        if (store_.learn_from(asked, answer, each.keys) && has_attempts_left(each)) {
            if (each.give_up != never && !outlasts_stop(each)) {
                return release(each, stock_failure<errc::cancelled>());
            }
            each.next_attempt =
                clock::now() + each.retries->pause_after(answer.status, answer.retry_after());
            return;
        }
        if (asked.on_refusal && asked.on_refusal(answer)) return release(each, nullptr);
        raise_failure(asked, answer, each.attempts, *each.keys);
    }

    [[nodiscard]] std::chrono::milliseconds longest_silence(const slot& each) const {
        constexpr std::uint64_t copied_per_timeout = std::uint64_t{256} << 20U;
        const auto extra = static_cast<int>(each.asked->bytes_to_copy / copied_per_timeout);
        return store_.options.stall_timeout * (1 + extra);
    }

    [[nodiscard]] clock::time_point stalls_at(const slot& each) const {
        return each.wire.last_activity() + longest_silence(each);
    }

    void enforce_deadlines(slot& each, clock::time_point now) {
        if (now >= each.give_up) {
            raise_about(errc::cancelled, each.asked->action, each.asked->object,
                        "stopped before the store confirmed it");
        }
        if (each.attached && now >= stalls_at(each)) {
            judge(each, each.wire.broken("timed out, as the connection stalled for " +
                                         std::to_string(longest_silence(each).count()) + " ms"));
        }
    }

    // Milliseconds until a deadline of ours. libcurl shortens the wait for its own.
    [[nodiscard]] int patience() const {
        if (released_ || busy_ == 0) return 0;
        clock::time_point first = never;
        for (const slot& each : slots_) {
            if (!each.owner) continue;
            first = std::min(
                {first, each.give_up, each.attached ? stalls_at(each) : each.next_attempt});
        }
        const clock::time_point now = clock::now();
        const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::max(first, now) - now);
        return static_cast<int>(wait.count());
    }

    void detach(slot& each) noexcept {
        if (std::exchange(each.attached, false)) {
            curl_multi_remove_handle(multi_.get(), each.wire.handle());
        }
    }

    void release(slot& each, std::exception_ptr failure) noexcept {
        detach(each);
        each.asked.reset();
        --busy_;
        released_ = true;
        std::exchange(each.owner, nullptr)->ended(std::move(failure));
    }

    store& store_;
    signer signer_;
    std::unique_ptr<CURLM, freed_by<curl_multi_cleanup>> multi_{make_multi()};
    std::list<slot> slots_;
    std::size_t busy_ = 0;
    bool released_ = false;  // since the last advance
};

}  // namespace tidegate::detail::s3
