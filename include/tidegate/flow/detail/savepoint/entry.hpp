// Defines what calls.hpp declares.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include <tidegate/executor/mailbox.hpp>
#include <tidegate/flow/detail/savepoint/opened_checkpoint.hpp>
#include <tidegate/flow/detail/savepoint/origin.hpp>
#include <tidegate/flow/detail/savepoint/removal.hpp>
#include <tidegate/flow/detail/savepoint/saving.hpp>
#include <tidegate/future/spawn.hpp>

namespace tidegate::detail {

/// A site for work outside a job, which the calling thread does.
template <class Use = on_use>
struct site_on_this_thread {
    explicit site_on_this_thread(const job_storage& storage)
        : site{loop.get_executor(), storage.files.value_or(local_file_system()), storage.directory,
               storage.make_backend, storage.checksum} {}

    template <payload T>
    T run(lazy<T> work) {
        return loop.run_until(spawn(site.io, std::move(work)));
    }

    deferred<mailbox, Use> loop;
    storage_site site;
};

template <class Use>
const savepoint_calls* savepoints<Use>::calls() {
    static constexpr savepoint_calls all{
        [](storage_site job, saved_point from, origin_check check) {
            const any_executor io = job.io;
            return spawn(
                io, job_origin<Use>::start_from(std::move(job), std::move(from), std::move(check)));
        },
        [](storage_site job, saved_point to) {
            const any_executor io = job.io;
            return async(io, [job = std::move(job), to = std::move(to)] {
                saving<Use>::check_target(job, to);
            });
        },
        [](storage_site job, checkpoint_id id, saved_point to) {
            const any_executor io = job.io;
            return spawn(io, saving<Use>::save(std::move(job), id, std::move(to)));
        }};
    return &all;
}

template <class Use>
checkpoint_id savepoints<Use>::save(const saved_point& from, const saved_point& to) {
    site_on_this_thread<Use> here(from.storage);
    saved_point target = to;
    if (!target.storage.files && from.storage.files) target.storage.files = local_file_system();
    return here.run(saving<Use>::save(here.site, from.checkpoint, std::move(target)));
}

template <class Use>
std::vector<checkpoint_info> savepoints<Use>::list(const job_storage& storage) {
    auto all = catalogue<Use>(site_on_this_thread<Use>(storage).site).all();
    std::vector<checkpoint_info> infos;
    infos.reserve(all.size());
    for (auto& each : all) infos.push_back(std::move(each.info));
    return infos;
}

template <class Use>
std::shared_ptr<const readable_checkpoint> savepoints<Use>::open(const job_storage& storage,
                                                                 checkpoint_id id) {
    site_on_this_thread<Use> here(storage);
    auto copy = std::make_unique<checkpoint_copy<Use>>(here.site, id);
    here.run(copy->make_private());
    return std::make_shared<opened_checkpoint<Use>>(std::move(copy));
}

template <class Use>
void savepoints<Use>::remove(const job_storage& storage, bool force) {
    site_on_this_thread<Use> here(storage);
    here.run(removal<Use>::remove(here.site, force));
}

}  // namespace tidegate::detail
