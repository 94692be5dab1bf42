// One librdkafka client, and the errors that it reports.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>

#include <tidegate/adapters/kafka/detail/settings.hpp>
#include <tidegate/core/detail/report_unread.hpp>

namespace tidegate::detail::kafka {

/// The network keeps real time, whatever clock a job has.
inline time_point real_now() noexcept { return std::chrono::steady_clock::now(); }

inline errc errc_of(rd_kafka_resp_err_t code) noexcept {
    switch (code) {
        case RD_KAFKA_RESP_ERR__AUTHENTICATION:
        case RD_KAFKA_RESP_ERR_SASL_AUTHENTICATION_FAILED:
        case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
        case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
        case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
            return errc::permission_denied;
        case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
        case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
        case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
            return errc::not_found;
        case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
        case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
        case RD_KAFKA_RESP_ERR_INVALID_RECORD:
        case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
        case RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT:
        case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
        case RD_KAFKA_RESP_ERR_INVALID_GROUP_ID:
        case RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL:
        case RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE:
        case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
            return errc::invalid_argument;
        default:
            return errc::io_error;
    }
}

/// What the cluster says about a topic.
struct topic_answer {
    rd_kafka_resp_err_t error = RD_KAFKA_RESP_ERR_NO_ERROR;
    std::int32_t partitions = 0;
    bool has_all_leaders = true;
};

/// Any thread may use it. Its queues and messages must be destroyed first.
template <class = on_use>
class client {
public:
    /// `owner` is for the callbacks that the caller has put in `conf`.
    client(std::shared_ptr<const settings<>> chosen, rd_kafka_type_t type, conf_ptr conf,
           void* owner = nullptr)
        : settings_(std::move(chosen)), owner_(owner) {
        rd_kafka_conf_set_opaque(conf.get(), this);
        rd_kafka_conf_set_error_cb(
            conf.get(), [](rd_kafka_t*, int code, const char* text, void* self) {
                static_cast<client*>(self)->note(static_cast<rd_kafka_resp_err_t>(code), text);
            });
        std::array<char, 512> text{};
        handle_ = rd_kafka_new(type, conf.get(), text.data(), text.size());
        if (handle_ == nullptr) {
            raise(errc::invalid_argument, "Kafka: " + settings_->without_secrets(text.data()));
        }
        (void)conf.release();  // NOLINT(bugprone-unused-return-value): the client has taken it
    }

    client(const client&) = delete;
    client& operator=(const client&) = delete;

    ~client() {
        if (may_destroy) rd_kafka_destroy_flags(handle_, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    }

    [[nodiscard]] rd_kafka_t* get() const noexcept { return handle_; }
    [[nodiscard]] const settings<>& chosen() const noexcept { return *settings_; }

    /// From the last argument of a callback.
    template <class Owner>
    static Owner& owner_of(void* opaque) noexcept {
        return *static_cast<Owner*>(static_cast<client*>(opaque)->owner_);
    }

    /// `doing` continues "could not".
    [[nodiscard]] std::exception_ptr failure(rd_kafka_resp_err_t code, const std::string& doing,
                                             const char* detail = nullptr) const {
        std::string text = "Kafka: could not " + doing + ": " +
                           (detail != nullptr ? detail : rd_kafka_err2str(code));
        const std::lock_guard lock(mutex_);
        if (errc_of(code) == errc::io_error && real_now() < last_trouble_ + report_every) {
            text += " (" + last_cause_ + ')';
        }
        return make_failure(errc_of(code), settings_->without_secrets(std::move(text)));
    }

    void check(rd_kafka_resp_err_t code, const std::string& doing) const {
        if (code != RD_KAFKA_RESP_ERR_NO_ERROR) rethrow(failure(code, doing));
    }

    void check(error_ptr error, const std::string& doing) const {
        if (!error) return;
        rethrow(
            failure(rd_kafka_error_code(error.get()), doing, rd_kafka_error_string(error.get())));
    }

    /// Tells the hook for unread failures, unless it was told a moment ago.
    void warn(const std::exception_ptr& what) {
        std::unique_lock lock(mutex_);
        if (real_now() < next_report_) return;
        next_report_ = real_now() + report_every;
        lock.unlock();
        report_unread(what, /*is_notice=*/true);
    }

    /// Throws if the cluster has refused the client, or has not answered it in time.
    void check_first_contact(time_point began) const {
        const std::lock_guard lock(mutex_);
        const std::string cluster = "Kafka at " + settings_->cluster.brokers;
        if (was_refused_) raise(errc::permission_denied, cluster + " refused us: " + last_cause_);
        if (real_now() < deadline_after(began, settings_->cluster.connect_timeout)) return;
        raise(errc::timed_out, cluster + " has not answered within connect_timeout" +
                                   (last_cause_.empty() ? "" : ": " + last_cause_));
    }

    /// From now on, losing the cluster is told to the hook.
    void note_contact() {
        const std::lock_guard lock(mutex_);
        has_had_contact_ = true;
    }

    [[nodiscard]] bool has_had_contact() const {
        const std::lock_guard lock(mutex_);
        return has_had_contact_;
    }

    /// When a connection last failed.
    [[nodiscard]] time_point last_trouble() const {
        const std::lock_guard lock(mutex_);
        return last_trouble_;
    }

    /// Blocks. None if no broker answers in time.
    [[nodiscard]] std::optional<topic_answer> ask_about(const std::string& name,
                                                        int milliseconds) const {
        const topic_ptr topic(rd_kafka_topic_new(handle_, name.c_str(), nullptr));
        const rd_kafka_metadata_t* given = nullptr;
        if (!topic || rd_kafka_metadata(handle_, 0, topic.get(), &given, milliseconds) != 0) {
            return std::nullopt;
        }
        const owned<const rd_kafka_metadata_t, rd_kafka_metadata_destroy> metadata(given);
        if (metadata->topic_cnt != 1) return std::nullopt;
        const rd_kafka_metadata_topic_t& found = metadata->topics[0];
        return topic_answer{found.err, found.partition_cnt,
                            std::all_of(found.partitions, found.partitions + found.partition_cnt,
                                        [](const auto& each) { return each.leader >= 0; })};
    }

    /// Blocks until the topic has partitions, and gives their number. A new topic takes a moment to
    /// be known everywhere, or long on a busy cluster, so one that is on its way gets more time.
    std::int32_t wait_for_topic(const std::string& name, const std::stop_token& stop = {},
                                bool was_created = false) {
        using namespace std::chrono_literals;
        const std::string creates = settings_->property("allow.auto.create.topics");
        const bool is_producer = rd_kafka_type(handle_) == RD_KAFKA_PRODUCER;
        bool is_on_its_way = was_created || (is_producer ? creates != "false" : creates == "true");
        std::optional<time_point> missed_since;
        for (const time_point began = real_now();;) {
            if (stop.stop_requested()) rethrow(stock_failure<errc::cancelled>());
            const std::optional<topic_answer> answer = ask_about(name, 1000);
            rd_kafka_poll(handle_, 0);
            if (!answer) {
                check_first_contact(began);
                continue;
            }
            note_contact();
            if (answer->error == 0 && answer->partitions > 0) return answer->partitions;
            if (!missed_since) missed_since = real_now();
            is_on_its_way =
                is_on_its_way || answer->error == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
            const duration missed_for = real_now() - *missed_since;
            if (missed_for > 3s &&
                (!is_on_its_way || missed_for > settings_->cluster.connect_timeout))
                rethrow(failure(answer->error, "find topic \"" + name + '"'));
            std::this_thread::sleep_for(20ms);
        }
    }

    bool may_destroy = true;

private:
    static constexpr duration report_every = std::chrono::seconds(10);

    void note(rd_kafka_resp_err_t code, const char* text) noexcept {
        std::unique_lock lock(mutex_);
        last_trouble_ = real_now();
        if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
            const bool is_refusal = code == RD_KAFKA_RESP_ERR__AUTHENTICATION;
            if (is_refusal || !was_refused_) last_cause_ = settings_->without_secrets(text);
            was_refused_ = !has_had_contact_ && (was_refused_ || is_refusal);
            return;
        }
        if (!has_had_contact_) return;
        const std::string cause = last_cause_;
        lock.unlock();
        warn(make_failure(errc::io_error, "Kafka is away, and is waited for: " + cause));
    }

    const std::shared_ptr<const settings<>> settings_;
    void* const owner_;
    rd_kafka_t* handle_ = nullptr;

    mutable std::mutex mutex_;  // guards the rest
    std::string last_cause_;
    time_point last_trouble_ = time_point::min();
    time_point next_report_ = time_point::min();
    bool was_refused_ = false;
    bool has_had_contact_ = false;
};

}  // namespace tidegate::detail::kafka
