// The only parts of a job that know the user's types.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/job_logic.hpp>
#include <tidegate/checkpoint/output.hpp>

namespace tidegate::detail {

template <job_logic Logic, job_source<Logic> Source>
class source_of final : public erased_source {
public:
    explicit source_of(Source&& source) : source_(std::move(source)) {}

    void resume(std::string_view position) override { source_.resume(position); }
    std::string position() override { return source_.position(); }

    bool read(stream_writer& into, const std::stop_token& stop) override {
        job_input<typename Logic::key, typename Logic::record> input(into);
        return source_.read(input, stop);
    }

private:
    Source source_;
};

template <job_logic Logic>
class subtask_of_logic final : public job_subtask {
    using task_type = job_task<typename Logic::key, typename Logic::state>;
    using record_type = typename Logic::record;

public:
    subtask_of_logic(Logic logic, any_state_backend backend, subtask_setup setup)
        : job_subtask(std::move(setup)),
          logic_(std::move(logic)),
          state_(get_executor(), std::move(backend)) {}

private:
    /// The runner keeps it in one place until the record has finished.
    struct record_call {
        auto operator()(subtask_runner::context& context) {
            task.emplace(*subtask, subtask->state_, context, result_origin{position});
            return subtask->logic_.on_record(*task, std::move(record));
        }

        subtask_of_logic* subtask;
        stream_position position;
        record_type record;
        std::optional<task_type> task{};
    };

    bool try_submit(subtask_runner& runner, const std::string& key,
                    const stream_element& record) override {
        return runner.try_submit(
            key, record_call{this, record.position, tidegate::decode<record_type>(record.value)});
    }

    lazy<void> fire(subtask_runner::context& timer, event_time time,
                    result_origin origin) override {
        task_type task(*this, state_, timer, origin);
        if constexpr (!requires { logic_.on_timer(task, time); }) {
            raise(errc::invalid_argument,
                  "a keyed_job's logic has set a timer, and has no on_timer(task, time)");
        } else if constexpr (std::is_void_v<decltype(logic_.on_timer(task, time))>) {
            logic_.on_timer(task, time);
        } else {
            co_await logic_.on_timer(task, time);
        }
        co_return;
    }

    future<saved_state> save_state(checkpoint_id id, const snapshot_location& where) override {
        return state_.snapshot(id, where);
    }

    Logic logic_;
    typename task_type::keyed_state_type state_;
};

template <encodable Key>
void sort_by_key(std::span<job_result> results) {
    struct keyed {
        Key key;
        job_result result;
    };
    std::vector<keyed> all;
    all.reserve(results.size());
    for (const job_result& each : results) {
        all.push_back({tidegate::decode<Key>(each.key), each});
    }
    std::vector<const keyed*> order;
    order.reserve(all.size());
    for (const keyed& each : all) order.push_back(&each);
    std::sort(order.begin(), order.end(), [](const keyed* left, const keyed* right) {
        if (left->key < right->key) return true;
        if (right->key < left->key) return false;
        return std::pair(left->result.key, left) < std::pair(right->result.key, right);
    });
    std::ranges::transform(order, results.begin(), &keyed::result);
}

struct erased_output {
    std::function<pending_output(std::string)> prepare;
    std::function<void(const pending_output&)> commit;
};

struct user_parts {
    std::unique_ptr<erased_source> source;
    std::function<std::shared_ptr<job_subtask>(subtask_setup)> make_subtask;
    key_sorter sort_by_key = nullptr;
    std::shared_ptr<const erased_output> output;
};

template <job_logic Logic, job_source<Logic> Source, committed_output Output>
user_parts erase_types(Source source, Logic logic, Output output) {
    const auto held = std::make_shared<const Output>(std::move(output));
    return {std::make_unique<source_of<Logic, Source>>(std::move(source)),
            [logic = std::move(logic)](subtask_setup setup) {
                any_state_backend backend = setup.backend;
                return std::make_shared<subtask_of_logic<Logic>>(logic, std::move(backend),
                                                                 std::move(setup));
            },
            &sort_by_key<typename Logic::key>,
            std::make_shared<const erased_output>(
                erased_output{[held](std::string bytes) { return held->prepare(std::move(bytes)); },
                              [held](const pending_output& pending) { held->commit(pending); }})};
}

}  // namespace tidegate::detail
