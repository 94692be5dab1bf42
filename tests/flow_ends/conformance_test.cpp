// The sources and sinks that ship conform, and each check finds the flaw that it is there for.
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <latch>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/output_file.hpp>
#include <tidegate/files.hpp>
#include <tidegate/flow/conformance.hpp>
#include <tidegate/flow/lines_of.hpp>
#include <tidegate/flow/memory_sink.hpp>
#include <tidegate/flow/range_source.hpp>
#include <tidegate/flow/rolling_files.hpp>

#include "files/local_directory.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {

using sentences = std::vector<std::string>;

enum class flaw {
    none,
    // Of sources.
    skips_in_large_reads,
    ends_early,
    never_ends,
    resumes_one_early,
    counts_from_its_resume,
    adds_up_resumes,
    marks_each_read,
    forgets_its_watermark,
    repeats_when_quiet,
    fails_when_stopped,
    ignores_a_stop,
    // Of sinks and outputs.
    drops_the_end,
    keeps_in_memory,
    counts_one_run,
    appends_blindly,
    moves_on_prepare,
    empties_when_opened,
    appends_on_fall_back,
    takes_any_job,
    fills_gaps,
    cuts_after_a_commit,
};

auto mentions(const std::string& start, const std::string& cause = {}) {
    return Predicate<sentences>(
        [=](const sentences& all) {
            return std::ranges::any_of(all, [&](const std::string& each) {
                return each.starts_with(start) && each.find(cause) != std::string::npos;
            });
        },
        "has \"" + start + "...\" with \"" + cause + '"');
}

/// Gives 0 to 4, with a watermark after every second record. If it is endless, it then waits.
template <bool NeverWaits>
struct five_numbers {
    using record = int;
    static constexpr bool never_waits = NeverWaits;

    bool read(tidegate::source_input<int>& input, const std::stop_token& stop) {
        if (next >= 5 && is_endless) return wait(input, stop);
        if (fault == flaw::skips_in_large_reads && input.room() > 3) ++next;
        for (std::size_t left = input.room(); left > 0 && next < 5; --left) {
            input.add(next++);
            const int counted = fault == flaw::forgets_its_watermark ? next - resumed_at : next;
            if (counted % 2 == 0) input.add_watermark(next);
        }
        if (fault == flaw::marks_each_read) input.add_watermark(next);
        return is_endless || fault == flaw::never_ends ||
               next < (fault == flaw::ends_early ? 4 : 5);
    }

    bool wait(tidegate::source_input<int>& input, const std::stop_token& stop) const {
        if (fault == flaw::repeats_when_quiet) {
            input.add(4);
            return true;
        }
        std::latch stopped(1);
        const std::stop_callback on_stop(stop, [&] { stopped.count_down(); });
        (fault == flaw::ignores_a_stop ? *released : stopped).wait();
        if (fault == flaw::fails_when_stopped) throw std::runtime_error("no connection");
        throw tidegate::error(tidegate::errc::cancelled);
    }

    [[nodiscard]] std::string position() const {
        if (fault == flaw::adds_up_resumes && next == resumed_at) return last_given;
        return std::to_string(fault == flaw::counts_from_its_resume ? next - resumed_at : next);
    }

    void resume(std::string_view position) {
        last_given = position;
        next = (fault == flaw::adds_up_resumes ? next : 0) + std::stoi(last_given);
        if (fault == flaw::resumes_one_early) --next;
        resumed_at = next;
    }

    [[nodiscard]] bool endless() const { return is_endless; }

    flaw fault;
    bool is_endless;
    std::shared_ptr<std::latch> released;
    int next = 0;
    int resumed_at = 0;
    std::string last_given{};
};

template <bool NeverWaits = false>
sentences check_numbers(flaw fault, bool is_endless = false,
                        tidegate::duration patience = std::chrono::seconds(10)) {
    const auto released = std::make_shared<std::latch>(1);
    const auto open = [=] { return five_numbers<NeverWaits>{fault, is_endless, released}; };
    sentences broken = tidegate::check_source(open, {0, 1, 2, 3, 4}, patience);
    released->count_down();
    return broken;
}

struct counting_table {
    void commit(std::uint64_t first_row, std::span<const int> rows) {
        if (fault != flaw::appends_blindly && first_row < committed_rows())
            throw std::runtime_error("another job has committed");
        if (fault == flaw::drops_the_end && rows.size() > 1) rows = rows.first(rows.size() - 1);
        std::vector<int>& to = fault == flaw::keeps_in_memory ? unflushed : *stored;
        to.insert(to.end(), rows.begin(), rows.end());
        given += rows.size();
    }
    [[nodiscard]] std::uint64_t committed_rows() const {
        return fault == flaw::counts_one_run ? given : stored->size() + unflushed.size();
    }
    void flush() {
        for (const int each : std::exchange(unflushed, {})) stored->push_back(each);
    }
    static tidegate::duration flush_after() { return {}; }

    flaw fault;
    std::vector<int>* stored;
    std::vector<int> unflushed{};
    std::uint64_t given = 0;
};

struct keyed_table {
    static constexpr bool idempotent = true;

    void commit(std::uint64_t /*first_row*/, std::span<const int> rows) const {
        for (const int each : rows) {
            if (fault != flaw::appends_blindly) std::erase(*stored, each);
            stored->push_back(each);
        }
    }

    flaw fault;
    std::vector<int>* stored;
};

template <class Table>
sentences check_table(flaw fault) {
    std::map<std::string, std::vector<int>> tables;
    return tidegate::check_sink(
        [&](const std::string& name) {
            return Table{fault, &tables[name]};
        },
        [&](const std::string& name) { return tables[name]; }, {3, 1, 4, 5});
}

struct string_output {
    void check(const tidegate::pending_output& /*first*/,
               const tidegate::recovery_point& from) const {
        if (!from.checkpoint && !text->empty() && fault != flaw::takes_any_job) {
            throw tidegate::error(tidegate::errc::already_exists);
        }
    }

    [[nodiscard]] tidegate::pending_output prepare(std::string bytes) const {
        const std::uint64_t offset = *end;
        if (fault == flaw::moves_on_prepare) *end += bytes.size();
        return {"text", offset, std::move(bytes)};
    }

    void commit(const tidegate::pending_output& pending) const {
        if (fault == flaw::fills_gaps && text->size() < pending.offset)
            text->resize(pending.offset);
        const std::size_t kept = pending.bytes.size() - (fault == flaw::drops_the_end ? 1 : 0);
        const std::size_t replaced = fault == flaw::appends_blindly ? 0 : pending.bytes.size();
        text->replace(pending.offset, replaced, pending.bytes.substr(0, kept));
        *end = pending.offset + pending.bytes.size();
        if (fault == flaw::cuts_after_a_commit) text->resize(*end);
        if (fault == flaw::appends_on_fall_back) *end = text->size();
    }

    flaw fault;
    std::string* text;
    std::shared_ptr<std::uint64_t> end = std::make_shared<std::uint64_t>();
};

sentences check_string_output(flaw fault) {
    std::map<std::string, std::string> outputs;
    const auto open = [&](const std::string& name) {
        if (fault == flaw::empties_when_opened) outputs[name].clear();
        return string_output{fault, &outputs[name]};
    };
    return tidegate::check_sink(open, [&](const std::string& name) { return outputs[name]; });
}

}  // namespace

TEST_CASE("the sources that ship conform", "[conformance]") {
    sentences words;
    std::string text = "\xEF\xBB\xBF";
    for (std::size_t size = 0; size < 120; ++size) text += words.emplace_back(size, 'x') + "\r\n";
    CHECK(tidegate::check_source([=] { return tidegate::range_source{words}; }, words) ==
          sentences{});

    const auto second_split = [] {
        return tidegate::generate(
            11, [](std::uint64_t n) { return n * n; }, 3)[1];
    };
    CHECK(tidegate::check_source(second_split, {1, 16, 49, 100}) == sentences{});

    const test::local_directory folder;
    const std::string path = folder / "words";
    tidegate::write_file(tidegate::local_file_system(), path, text + "half");
    for (const bool follow : {true, false}) {
        if (!follow) words.emplace_back("half");
        const auto open = [=] { return tidegate::lines_of(path, {.follow = follow}); };
        CHECK(tidegate::check_source(open, words) == sentences{});
    }
}

TEST_CASE("a range refuses any position beyond its end", "[conformance]") {
    tidegate::range_source words{sentences{"one"}};
    const std::string position = tidegate::encode(GENERATE(std::uint64_t{2}, UINT64_MAX));
    CHECK(test::code_thrown_by([&] { words.resume(position); }) == tidegate::errc::source_changed);
}

TEST_CASE("the sinks that ship conform", "[conformance]") {
    const test::unread_failures notes_of_fall_backs;
    std::map<std::string, tidegate::memory_sink<int>> sinks;
    CHECK(tidegate::check_sink([&](const std::string& name) { return sinks[name]; },
                               [&](const std::string& name) { return sinks[name].rows(); },
                               {1, 2, 3, 4, 5}) == sentences{});

    std::map<std::string, tidegate::memory_output> outputs;
    CHECK(tidegate::check_sink([&](const std::string& name) { return outputs[name]; },
                               [&](const std::string& name) { return outputs[name].contents(); }) ==
          sentences{});

    const test::local_directory folder;
    const tidegate::local_file_system disk;
    CHECK(tidegate::check_sink(
              [&](const std::string& name) { return tidegate::output_file(folder / name); },
              [&](const std::string& name) { return read_file(disk, folder / name); }) ==
          sentences{});
}

TEST_CASE("rolling_files conforms, on a disk and elsewhere", "[conformance]") {
    const test::unread_failures notes_of_fall_backs;
    const test::local_directory folder;
    tidegate::any_file_system files = tidegate::memory_file_system();
    if (GENERATE(false, true)) files = tidegate::local_file_system();
    const std::uint64_t part_bytes = GENERATE(1U, 1000U);
    const auto open = [&](const std::string& name) {
        return tidegate::rolling_files(files, folder / name, {.part_bytes = part_bytes});
    };
    const auto read = [&](const std::string& name) {
        std::string text;
        for (const tidegate::file_info& each : files.list(folder / name)) {
            if (each.path.starts_with(folder / name + "/part-"))
                text += read_file(files, each.path);
        }
        return text;
    };
    CHECK(tidegate::check_sink(open, read) == sentences{});
}

TEST_CASE("each check of a source can fail", "[conformance]") {
    CHECK(check_numbers(flaw::none) == sentences{});
    CHECK_THAT(check_numbers(flaw::skips_in_large_reads), mentions("it gives", "record 1 is not"));
    CHECK_THAT(check_numbers(flaw::ends_early), mentions("it gives", "ended after 4 of 5"));
    CHECK_THAT(check_numbers(flaw::resumes_one_early), mentions("resume", "after record 1"));
    CHECK_THAT(check_numbers(flaw::counts_from_its_resume), mentions("resume"));
    CHECK_THAT(check_numbers(flaw::adds_up_resumes), mentions("a second resume"));
    CHECK_THAT(check_numbers(flaw::marks_each_read), mentions("watermarks", "in reads of 3"));
    CHECK_THAT(check_numbers(flaw::forgets_its_watermark), mentions("watermarks", "a restart"));

    CHECK(check_numbers(flaw::none, true) == sentences{});
    CHECK_THAT(check_numbers(flaw::repeats_when_quiet, true), mentions("a quiet", "record 6"));
    CHECK_THAT(check_numbers(flaw::fails_when_stopped, true), mentions("a quiet", "no connection"));
}

TEST_CASE("a source that hangs is reported, and does not hang the checks", "[conformance]") {
    const std::chrono::milliseconds patience(20);
    CHECK_THAT(check_numbers(flaw::never_ends, false, patience), mentions("it gives"));
    CHECK_THAT(check_numbers(flaw::ignores_a_stop, true, patience), mentions("a quiet"));
    CHECK_THAT(check_numbers<true>(flaw::none, true, patience), mentions("a quiet"));
}

TEST_CASE("each check of a sink can fail", "[conformance]") {
    CHECK(check_table<counting_table>(flaw::none) == sentences{});
    CHECK(check_table<keyed_table>(flaw::none) == sentences{});
    CHECK_THAT(check_table<counting_table>(flaw::drops_the_end), mentions("a commit adds"));
    CHECK_THAT(check_table<counting_table>(flaw::keeps_in_memory), mentions("committed rows"));
    CHECK_THAT(check_table<counting_table>(flaw::appends_blindly), mentions("rows below"));
    CHECK_THAT(check_table<counting_table>(flaw::counts_one_run), mentions("committed_rows"));
    CHECK_THAT(check_table<keyed_table>(flaw::appends_blindly), mentions("an idempotent sink"));
}

TEST_CASE("each check of an output can fail", "[conformance]") {
    CHECK(check_string_output(flaw::none) == sentences{});
    CHECK_THAT(check_string_output(flaw::drops_the_end), mentions("a commit appends"));
    CHECK_THAT(check_string_output(flaw::moves_on_prepare), mentions("prepare"));
    CHECK_THAT(check_string_output(flaw::appends_blindly), mentions("a commit may be repeated"));
    CHECK_THAT(check_string_output(flaw::empties_when_opened), mentions("a restart"));
    CHECK_THAT(check_string_output(flaw::appends_on_fall_back), mentions("a fall-back"));
    CHECK_THAT(check_string_output(flaw::takes_any_job), mentions("a new job"));
    CHECK_THAT(check_string_output(flaw::fills_gaps), mentions("a job that resumes"));
    CHECK_THAT(check_string_output(flaw::cuts_after_a_commit), mentions("a job that was fenced"));
}
