// The promises of a state back end, each with a check that throws if it is broken.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/detail/conformance/trial.hpp>

namespace tidegate::detail::conformance {

inline void check_access_order(state_trial& job) {
    std::minstd_rand random(1);
    for (std::size_t size = 0; size < 40; ++size) {
        state_batch accesses;
        while (accesses.size() < size) {
            const std::string key = std::to_string(random() % 12);
            accesses.push_back(state_trial::read(key));
            accesses.back().writes = random() % 2 == 0;
            if (accesses.back().writes && random() % 3 != 0) {
                accesses.back().value = sample(random() % 300, random());
            }
        }
        job.send(accesses);
    }
    job.verify();
}

inline void check_any_bytes(state_trial& job) {
    std::vector<std::string> texts = awkward_names();
    texts.insert(texts.end(), {"", std::string(1, '\0'), std::string(2, '\0'), "\r\n$3\r\n", "%s",
                               "\xFF\xFF", sample(70'000), sample(300'000, 1)});
    for (std::size_t i = 0; i < texts.size(); ++i) {
        job.send({state_trial::write(texts[i], texts[(i + 1) % texts.size()])});
    }
    job.checkpoint(1);
    job.verify();
    for (const std::string& key : texts) job.send({state_trial::write(key, "")});
    job.verify();
    job.resume(1, 2);
    job.verify();
}

inline void check_later_writes(state_trial& job) {
    job.change(1);
    job.publish(1, job.snapshot(1, [&] { job.change(2); }));
    job.change(3);
    job.verify();
    job.restore(1);
    job.verify();
    job.change(4);
    job.settle();
    job.resume(1, 1);
    job.verify();
}

inline void check_fallback(state_trial& job) {
    for (checkpoint_id id = 126; id <= 129; ++id) {
        job.change(id);
        job.checkpoint(id);
    }
    for (const checkpoint_id id : {129U, 128U}) {
        job.resume(id, 1);
        job.verify();
        job.change(id + 10);
        job.settle();
    }
    job.checkpoint(129);
    job.change(5);
    job.settle();
    for (const checkpoint_id id : {129U, 128U}) {
        job.resume(id, 1);
        job.verify();
    }
}

inline void check_rescaling(state_trial& job) {
    checkpoint_id id = 0;
    for (const std::size_t count : {3U, 2U, 1U}) {
        job.change(++id);
        job.publish(id, job.snapshot(id, [&] { job.change(id + 20); }));
        job.resume(id, count);
        job.verify();
    }
}

inline void check_aborts(state_trial& job) {
    job.change(1);
    job.checkpoint(1);
    job.change(2);
    job.snapshot(2);
    job.subtasks[0].aborted(2);
    job.sweep();
    job.change(3);
    job.snapshot(3);  // and no notice at all
    job.sweep();
    job.checkpoint(4);
    job.change(5);
    job.snapshot(5);
    for (const checkpoint_id id : {4U, 1U}) {
        job.resume(id, 1);
        job.verify();
    }
}

inline void check_late_notices(state_trial& job) {
    job.change(1);
    state_trial::record first = job.snapshot(1);
    state_trial::record second = job.snapshot(2);
    job.publish(1, std::move(first), 1);
    const auto first_files = job.named_files();
    state_trial::record third = job.snapshot(3);
    job.publish(2, std::move(second), 1);
    const auto second_files = job.named_files();
    for (const std::string& path : first_files) {
        if (!second_files.contains(path)) job.place.files.remove(path);
    }
    job.publish(3, std::move(third), 1);
    job.resume(3, 1);
    job.verify();
}

inline void check_empty_start(state_trial& job) {
    job.checkpoint(1);
    job.change(1);
    job.settle();
    job.resume(1, 1);
    job.verify();
    job.change(2);
    job.checkpoint(2);
    job.resume(0, 2);
    job.verify();
}

inline void check_two_jobs(state_trial& job) {
    job.change(1);
    job.checkpoint(1);
    state_trial other(job.make, job.place.files, job.parent, job.job + ":other");
    other.resume(0, 1);
    other.change(2);
    other.checkpoint(1);
    job.verify();
    job.resume(1, 1);
    job.verify();
    other.verify();
    other.resume(0, 1);
}

inline void check_wrong_states(state_trial& job) {
    job.resume(0, 2);
    job.change(1);
    job.checkpoint(1);
    const std::vector<saved_state> saved = job.kept[1].saved;
    expect(job.try_restore(1, {}) != nullptr, "it restored from nothing");
    expect(job.try_restore(1, {saved[1]}) != nullptr, "it restored without a subtask's state");
    expect(job.try_restore(2, saved) != nullptr, "it restored another checkpoint's state");
    expect(job.try_restore(1, {{"other", "of no back end", {}}}) != nullptr, "it restored rubbish");
    expect_code(job.try_restore(1, saved, 2 * state_trial::total), errc::incompatible);
    job.resume(1, 1);
    job.verify();
}

inline void check_damaged_files(state_trial& job) {
    job.send({state_trial::write("large", sample(100'000))});
    job.change(1);
    job.checkpoint(1);
    const any_file_system& files = job.place.files;
    for (const std::string& path : job.named_files()) {
        const std::string whole = read_file(files, path);
        std::string altered = whole;
        altered[altered.size() / 2] ^= 1;
        for (const std::string& damaged : {altered, whole.substr(0, whole.size() - 1)}) {
            write_file(files, path, damaged, {.overwrite = true});
            expect_failure(job.try_restore(1, job.kept[1].saved), errc::damaged, path);
        }
        files.remove(path);
        expect_failure(job.try_restore(1, job.kept[1].saved), errc::not_found, path);
        write_file(files, path, whole);
    }
    job.resume(1, 1);
    job.verify();
}

inline void check_failed_batch(state_trial& job) {
    job.change(1);
    job.checkpoint(1);
    const any_state_backend subject = job.subtasks[0];
    const auto fails = [&](auto pending) {
        return failure_of([&] { job.wait(std::move(pending)); }) != nullptr;
    };
    expect(fails(subject.apply({{state_trial::total, true, "key", "value"}})),
           "it took a key of a group that is not its own");
    expect(fails(subject.apply({state_trial::read("key")})), "it went on after a failed batch");
    expect(fails(subject.snapshot(2, job.where)), "it took a snapshot after a failed batch");
    job.restore(1);
    job.verify();
}

inline void check_harmless_check(state_trial& job) {
    job.change(1);
    job.checkpoint(1);
    job.change(2);
    job.checkpoint(2);
    job.change(3);
    job.settle();
    const key_group_range all = key_groups_of(0, 1, state_trial::total);
    const snapshot_location unclaimed{job.where.files, {}, {}, {}, {}, job.where.store_id};
    job.wait(job.fresh().check(1, all, job.kept[1].saved, unclaimed));
    job.wait(job.fresh().check(0, all, {}, unclaimed));
    if (const any_state_backend second = job.fresh(); second.restore_only_reads()) {
        job.wait(second.restore(1, all, job.kept[1].saved, unclaimed));
    }
    job.verify();
    job.resume(2, 1);
    job.verify();
}

/// Lists one subtask's entries into `seen`. Between the steps, it changes some and adds others.
inline void scan_while_writing(state_trial& job, const any_state_backend& subject,
                               std::set<std::string>& seen) {
    std::string cursor;
    std::size_t step = 0;
    do {
        expect(++step < 100'000, "its scan does not end");
        const state_page page = job.wait(subject.scan(cursor));
        std::size_t bytes = 0;
        for (const state_access& entry : page.entries) {
            const std::string name = "'" + entry.key.substr(0, 40) + "'";
            expect(entry.group == key_group_of(entry.key, state_trial::total) &&
                       subject.groups().contains(entry.group),
                   "its scan gave " + name + " in a wrong group, or one of another subtask");
            const auto held = job.model.find(entry.key);
            expect(held != job.model.end() && !entry.writes && entry.value == held->second,
                   "its scan gave " + name + " with a value that the key does not have");
            bytes += entry.key.size() + held->second.size();
            seen.insert(entry.key);
        }
        expect(bytes < 3U << 19U || page.entries.size() == 1, "a page had far more than 1 MiB");
        cursor = page.next;
        if (step > 8) continue;
        job.change(step);
        for (std::size_t i = step; i < 300; i += 9) {
            job.send({state_trial::write("stays " + std::to_string(i), sample(step)),
                      state_trial::write("new " + std::to_string(i), "")});
        }
    } while (!cursor.empty());
    job.settle();
}

inline void check_scan(state_trial& job) {
    if (!job.subtasks[0].can_scan()) return;
    job.resume(0, 2);
    state_batch lasting{state_trial::write("", ""), state_trial::write({"\0\xFF", 2}, "bytes")};
    const std::string large = sample(64'000);
    for (std::size_t i = 0; i < 300; ++i) {
        lasting.push_back(state_trial::write("stays " + std::to_string(i), sample(i % 20)));
        if (i < 64) lasting.push_back(state_trial::write("large " + std::to_string(i), large));
    }
    job.send(lasting);
    job.change(0);
    job.checkpoint(1);
    job.change(20);
    std::set<std::string> seen;
    for (const any_state_backend& each : job.subtasks) scan_while_writing(job, each, seen);
    for (const state_access& entry : lasting) {
        expect(seen.contains(entry.key), "its scan left out '" + entry.key + "'");
    }
}

inline void check_destruction(state_trial& job) {
    job.change(1);
    job.publish(1, job.snapshot(1, [&] { job.subtasks.clear(); }));
    job.resume(1, 1);
    job.verify();
    job.resume(0, 1);
}

inline constexpr std::array<promise_check<state_trial>, 15> state_backend_promises{{
    {"accesses take effect in order", check_access_order},
    {"keys and values are any bytes", check_any_bytes},
    {"a restore discards the writes that followed the snapshot", check_later_writes},
    {"each kept checkpoint restores, and later ids can be used again", check_fallback},
    {"another number of subtasks can resume", check_rescaling},
    {"nothing builds on a checkpoint that was not completed", check_aborts},
    {"a late notice does not make it build on files that the store drops", check_late_notices},
    {"empty state is restored as empty", check_empty_start},
    {"two jobs do not meet", check_two_jobs},
    {"states that do not fit are refused, and spoil nothing", check_wrong_states},
    {"a damaged or missing file is an error that names it", check_damaged_files},
    {"a failed batch stops it until it is restored", check_failed_batch},
    {"a check, or a restore that only reads, disturbs no running job", check_harmless_check},
    {"a scan, if it has one, lists its own entries while they change", check_scan},
    {"calls that were made outlive it", check_destruction},
}};

}  // namespace tidegate::detail::conformance
