#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shuffle/scripted_service.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace shuffle_test {
namespace {

using blocks = std::vector<std::string>;

const partition_descriptor sample{{job, 3, 2, 1}, std::nullopt, "p"};

void write_sample(const any_file_system& files, const partition_descriptor& partition) {
    partition_writer writer(files, partition, 3);
    for (const auto& [to, text] : {std::pair(0U, "one"), {2U, "two"}, {0U, ""}, {0U, "three"}}) {
        writer.write(to, std::as_bytes(std::span(std::string_view(text))));
    }
    writer.commit();
}

blocks read_blocks(const any_file_system& files, const partition_descriptor& partition,
                   std::size_t subpartition) {
    partition_reader reader(files, partition, subpartition);
    blocks found;
    while (const auto block = reader.next()) {
        found.emplace_back(reinterpret_cast<const char*>(block->data()), block->size());
    }
    return found;
}

std::exception_ptr failure_to_read(const any_file_system& files,
                                   const partition_descriptor& partition) {
    return result<void>::of([&] {
               for (std::size_t each = 0; each < 3; ++each) read_blocks(files, partition, each);
           })
        .failure();
}

std::string golden(const std::string& name) {
    return read_file(local_file_system{}, TIDEGATE_TEST_DIR "/shuffle/" + name);
}

file_fault failing(file_step step, std::string suffix = "") {
    return [step, suffix = std::move(suffix)](file_step now, const std::string& path) {
        if (now == step && path.ends_with(suffix)) throw error(errc::io_error, "the disk fails");
    };
}

TEST_CASE("a stored partition is written and read as its golden file has it") {
    const memory_file_system files;
    write_sample(files, sample);
    CHECK(read_file(files, "p") == golden("partition_v1.bin"));
    write_file(files, "p", golden("partition_v1.bin"), {.overwrite = true});
    CHECK(read_blocks(files, sample, 0) == blocks{"one", "", "three"});
    CHECK(read_blocks(files, sample, 1).empty());
    CHECK(read_blocks(files, sample, 2) == blocks{"two"});
    CHECK(test::code_thrown_by([&] { read_blocks(files, sample, 3); }) == errc::invalid_argument);
}

TEST_CASE("missing, damaged or foreign data names the partition with its attempt") {
    const memory_file_system files;
    CHECK_THAT(describe(failure_to_read(files, sample)),
               StartsWith("tidegate: partition 1 of task 3 of job 7, attempt 2, is lost: cannot"));
    write_sample(files, {{job, 3, 1, 1}, std::nullopt, "p"});
    CHECK(lost_partition_of(failure_to_read(files, sample)) == sample.id);

    const std::string whole = golden("partition_v1.bin");
    std::vector<std::size_t> unnoticed;
    for (std::size_t at = 0; at < whole.size(); ++at) {
        std::string altered = whole;
        altered[at] ^= 1;
        if (at == 9) continue;  // that is a later version, which running again would not mend
        for (const std::string& bytes : {altered, whole.substr(0, at), whole + whole[at]}) {
            write_file(files, "p", bytes, {.overwrite = true});
            if (lost_partition_of(failure_to_read(files, sample)) != sample.id) {
                unnoticed.push_back(at);
            }
        }
    }
    CHECK(unnoticed.empty());
}

TEST_CASE("an index that is wrong under a right checksum repeats no block") {
    const memory_file_system files;
    detail::frame_writer file(any_file_system(files).create("p", {}), detail::partition_format);
    const auto block = file.write(detail::partition_block_frame, detail::text_as_bytes("one"));
    const std::string index = encode(detail::partition_index{sample.id, {{block, block}, {}, {}}});
    byte_writer trailer;
    trailer.put_word(file.write(detail::partition_index_frame, detail::text_as_bytes(index)));
    file.write(detail::partition_trailer_frame, trailer.bytes());
    file.commit();
    CHECK_THAT(describe(failure_to_read(files, sample)),
               Contains("is lost") && Contains("a block twice"));
}

TEST_CASE("a store that does not answer loses no partition, but a worker's failing disk does") {
    const memory_file_system files;
    write_sample(files, sample);
    files.set_fault(failing(file_step::read));
    const std::exception_ptr failure = failure_to_read(files, sample);
    CHECK((error_code_of(failure) == errc::io_error && !lost_partition_of(failure)));
    CHECK_THAT(describe(failure), Contains(to_string(sample.id)));
    CHECK(lost_partition_of(failure_to_read(files, {sample.id, 1, "p"})) == sample.id);
}

struct site {
    std::vector<partition_descriptor> start(partition_tracker<>& tracker, std::uint32_t task,
                                            worker_id worker, partition_options output = {}) {
        started_task started = tracker.start({job, task}, worker, {output});
        main.poll();
        return std::move(started.outputs).get();
    }

    template <payload T>
    T wait(future<T> pending) {
        while (main.poll() + io.poll() + main.pending_timers() > 0) {
            clock.advance(std::chrono::seconds(1));
        }
        return std::move(pending).get();
    }

    [[nodiscard]] blocks paths() const {
        blocks found;
        for (const file_info& each : files.list("")) found.push_back(each.path);
        return found;
    }

    memory_file_system files;
    manual_clock clock;
    manual_executor main{clock};
    manual_executor io;
};

struct external_site : site {
    external_site() { tracker.add_job(job); }

    partition_descriptor produce(std::uint32_t task, partition_options output = {}) {
        partition_descriptor made = start(tracker, task, 1, output).at(0);
        write_sample(files, made);
        tracker.finish({job, task, made.id.attempt});
        return made;
    }

    std::vector<tasks> heard;
    external_shuffle service{io.get_executor(), files, "d"};
    partition_tracker<> tracker{main, service, {.on_loss = [this](const recovery& cost) {
                                    heard.push_back(rerun_of(cost));
                                }}};
};

TEST_CASE_METHOD(external_site, "an external shuffle removes its own files and no other") {
    write_file(files, "d/notes", "");
    const partition_descriptor survivor = produce(0);
    write_sample(files, start(tracker, 1, 1).at(0));  // committed just before its worker died
    CHECK(rerun_of(tracker.lose_worker(1)) == tasks{1});
    wait(tracker.drain(job));
    CHECK(paths() == blocks{"d/notes", survivor.location});
    wait(tracker.finish_job(job));
    CHECK(paths() == blocks{"d/notes"});
}

TEST_CASE_METHOD(external_site, "a file that cannot be removed keeps no other, and is reported") {
    const blocks made{produce(0).location, produce(1).location, produce(2).location};
    files.set_fault(failing(file_step::remove, made[1]));
    CHECK_THROWS_WITH(wait(tracker.abort_job(job)), Contains("the disk fails"));
    CHECK(paths() == blocks{made[1]});
}

TEST_CASE_METHOD(external_site, "an external shuffle reports its missing files in one batch") {
    const std::vector made{produce(0), produce(1), produce(2)};
    files.remove(made[0].location);
    files.remove(made[2].location);
    wait(service.check(made));
    CHECK(heard == std::vector<tasks>{{0, 2}});
    wait(tracker.abort_job(job));
}

TEST_CASE_METHOD(external_site, "an external data set outlives its tracker and a sweep") {
    const data_set made{5, {produce(0, {.keep_in = 5}), produce(1, {.keep_in = 5})}};
    wait(tracker.finish_job(job));
    CHECK(read_file(files, "d/tidegate-data-set-5") == golden("data_set_v1.bin"));
    wait(service.promote(made));  // as after a lost answer

    const blocks others{"d/tidegate-partition-7-notes", "d/tidegate-partition-70-0-1-0"};
    for (const std::string& path : others) write_file(files, path, "");
    write_file(files, "d/tidegate-partition-7-9-1-0", "written late");
    wait(service.sweep(job));
    CHECK(paths().size() == others.size() + 3);

    partition_tracker<> later(main, external_shuffle(io.get_executor(), files, "d"));
    REQUIRE(wait(service.load(5)) == made);
    later.adopt(made);
    wait(later.release_data_set(5));
    CHECK(paths() == others);
    CHECK_FALSE(wait(service.load(5)));
}

TEST_CASE_METHOD(external_site, "a failed external promotion removes only what was its own") {
    const partition_descriptor made = produce(9, {.keep_in = 5});
    blocks left;
    errc code = errc::partition_lost;
    SECTION("a file is missing") { files.remove(made.location); }
    SECTION("the id is taken") {
        write_file(files, left.emplace_back("d/tidegate-data-set-5"), golden("data_set_v1.bin"));
        code = errc::already_exists;
    }
    CHECK(test::code_thrown_by([&] { wait(tracker.finish_job(job)); }) == code);
    CHECK(paths() == left);
}

struct local_site : site {
    local_site() { tracker.add_job(job); }

    partition_descriptor produce(std::uint32_t task, worker_id on, partition_options output = {}) {
        partition_descriptor made = workers[on].locate(start(tracker, task, on, output).at(0));
        workers[on].begin(made.id);
        write_sample(files, made);
        workers[on].finish(made.id).get();
        tracker.finish({job, task, made.id.attempt});
        return made;
    }

    worker_partitions workers[2]{{io.get_executor(), files, "0"}, {io.get_executor(), files, "1"}};
    std::vector<worker_id> asked;
    partition_tracker<> tracker{
        main, local_shuffle([this](worker_id to, const worker_request& request, const auto&) {
            asked.push_back(to);
            return workers[to].serve(decode<worker_request>(encode(request)));
        })};
};

TEST_CASE_METHOD(local_site, "a local shuffle asks each live holder once, and never a lost one") {
    const partition_descriptor stranded = produce(0, 0);
    produce(1, 1);
    produce(2, 1);
    tracker.lose_worker(0);
    future<void> ended = tracker.finish_job(job);
    main.poll();
    CHECK(asked == std::vector<worker_id>{1});
    CHECK(
        (!workers[1].holds(job) && paths().size() == 3 && !ended.is_ready()));  // the disk is slow
    wait(std::move(ended));
    CHECK(paths() == blocks{stranded.location});

    CHECK(workers[0].holds(job));
    wait(workers[0].release_job(job));
    CHECK((paths().empty() && !workers[0].holds(job)));
}

TEST_CASE_METHOD(local_site,
                 "a worker keeps promoted partitions until their data set is released") {
    produce(0, 0, {.keep_in = 5});
    produce(1, 1, {.keep_in = 5});
    wait(tracker.finish_job(job));
    wait(workers[0].release_job(job));
    CHECK((!workers[0].holds(job) && paths().size() == 2));
    CHECK(workers[0].promoted() == ids{first_try(0)});
    wait(workers[0].serve({{first_try(0)}, 5}));  // as after a lost answer

    wait(tracker.release_data_set(5));
    wait(workers[0].serve({{first_try(0)}}));
    CHECK((paths().empty() && workers[1].promoted().empty()));
    CHECK(test::code_of(workers[0].serve({{first_try(0)}, 5})) == errc::partition_lost);
}

TEST_CASE_METHOD(local_site, "a file that is committed after its release does not stay") {
    const partition_descriptor late = workers[0].locate(start(tracker, 0, 0).at(0));
    workers[0].begin(late.id);
    wait(tracker.abort_job(job));
    write_sample(files, late);
    wait(workers[0].finish(late.id));
    CHECK(paths().empty());
}

}  // namespace
}  // namespace shuffle_test
