// One run of one task of a job, and what all the tasks in a process have in common.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/adapters/kafka/task.hpp>
#include <tidegate/files/detail/path_parts.hpp>
#include <tidegate/files/file_contents.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate::detail::kafka {

template <class Use = on_use>
struct job_setup {
    /// Blocks. Finds the number of tasks, and makes the repartition topics.
    void find_partitions(const task_plan<Use>& plan, const std::stop_token& stop) {
        partitions = link->partitions_of(plan.inputs.front(), stop);
        for (const std::string& topic : plan.inputs) check_partitions_of(topic, plan, stop);
        record_partitions(plan.inputs.front(), stop);
        for (const auto& each : plan.repartitions) {
            link->create_topic(each.topic, partitions, stop);
            check_partitions_of(each.topic, plan, stop);
        }
    }

    std::function<void(kafka_task&)> build;
    kafka_doubt if_marker_is_lost;
    job_environment environment;
    job_options options;
    std::shared_ptr<cluster_link<Use>> link;
    std::int32_t partitions = 1;

private:
    void check_partitions_of(const std::string& topic, const task_plan<Use>& plan,
                             const std::stop_token& stop) const {
        const std::int32_t count = link->partitions_of(topic, stop);
        if (count == partitions) return;
        raise(errc::incompatible,
              "topic \"" + topic + "\" has " + std::to_string(count) + " partitions and topic \"" +
                  plan.inputs.front() + "\" has " + std::to_string(partitions) +
                  "; the topics that a kafka_job reads must have the same number");
    }

    /// The task of an added partition has no checkpoint that could refuse it. So the number is also
    /// the name of a file, which every process looks at.
    void record_partitions(const std::string& topic, const std::stop_token& stop) const {
        const std::string folder = join_path(environment.directory, "partitions");
        const std::string own = std::to_string(partitions);
        std::vector<file_info> found = environment.files.list(folder, stop);
        if (found.empty()) {
            write_file(environment.files, join_path(folder, own), "",
                       {.overwrite = true, .sync = true, .stop = stop});
            found = environment.files.list(folder, stop);
        }
        environment.files.sync_directory(folder);  // whoever wrote the file may have died first
        std::string before = own;
        for (const file_info& each : found) {
            const std::string name = last_part_of(each.path);
            if (name != own && to_number(name)) before = name;
        }
        if (before == own) return;
        raise(errc::incompatible,
              "topic \"" + topic + "\" has " + own + " partitions, and had " + before +
                  " when the job began, so keys have moved away from their state. Start a new " +
                  "job, with a new group and a new checkpoint directory");
    }
};

template <class Use = on_use>
class task_run {
public:
    /// Builds the flow and checks it.
    task_run(const job_setup<Use>& setup, std::int32_t partition)
        : task_(std::make_shared<committer<Use>>(setup.link, partition, setup.if_marker_is_lost),
                partition, setup.partitions) {
        task_.options = setup.options;
        task_.make_backend = setup.environment.make_backend;
        setup.build(task_);
        task_.plan_.check();
        if (!task_.options.save_to && !setup.options.start_from) return;
        raise(
            errc::invalid_argument,
            "kafka_job: a savepoint holds one task, which closes whenever it moves. For a backup, "
            "copy the directory of the stopped job. To start a task from a savepoint, set "
            "task.options.start_from");
    }

    future<job_summary> start(const job_setup<Use>& setup, std::function<void()> on_checkpoint) {
        const std::string number = std::to_string(task_.partition_);
        job_environment places = setup.environment;
        places.directory = join_path(places.directory, "task-" + number);
        places.make_backend = task_.make_backend;
        job_options options = task_.options;
        options.close_on_signal = false;  // the job closes its tasks, and leaves the group
        options.settings.push_back(
            {"Kafka task", number + " of " + std::to_string(setup.partitions)});
        options.on_checkpoint = [ours = std::move(on_checkpoint),
                                 users = options.on_checkpoint](const checkpoint_report& done) {
            ours();
            if (users) users(done);
        };
        return flow().run(std::move(places), std::move(options));
    }

    [[nodiscard]] dataflow& flow() noexcept { return task_.flow_; }
    [[nodiscard]] const task_plan<Use>& plan() const noexcept { return task_.plan_; }
    [[nodiscard]] const committer<Use>& ends() const noexcept { return *task_.committer_; }

private:
    deferred<kafka_task, Use> task_;
};

}  // namespace tidegate::detail::kafka
