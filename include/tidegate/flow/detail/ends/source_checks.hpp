// The promises of the `flow_source` concept, each as a check that throws if it is broken.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <exception>
#include <memory>
#include <stop_token>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include <tidegate/core/callback.hpp>
#include <tidegate/files/detail/conformance/scratch.hpp>
#include <tidegate/flow/detail/ends/watched_call.hpp>
#include <tidegate/flow/source.hpp>

namespace tidegate::detail::conformance {

/// What a job knows after a read.
struct source_place {
    std::size_t records = 0;
    event_time watermark = start_of_time;
    bool has_ended = false;
    std::string position{};
};

/// Reads one source as a job does, and throws if it gives other records than it should.
template <flow_source Source>
class source_reading {
public:
    using record = typename Source::record;

    source_reading(Source source, const std::vector<record>& expected)
        : source_(std::move(source)), expected_(expected) {}

    void resume(const source_place& from) {
        call_to_end([&] { return source_.resume(from.position); });
        place = from;
    }

    [[nodiscard]] std::string position() { return source_.position(); }

    [[nodiscard]] bool is_endless() const {
        if constexpr (requires { source_.endless(); }) return source_.endless();
        return false;
    }

    /// Returns the place after each read that gave something.
    std::vector<source_place> read_all(std::size_t room, const std::stop_token& stop) {
        std::vector<source_place> places;
        while (!place.has_ended && !(is_endless() && place.records == expected_.size())) {
            expect(!stop.stop_requested(), "it had not ended in time, after " + progress());
            const std::size_t before = place.records;
            read_once(room, stop);
            if (place.records > before || place.has_ended) {
                places.push_back(place);
            } else {
                std::this_thread::sleep_for(std::chrono::microseconds(250));
            }
        }
        expect(place.records == expected_.size(), "it ended after " + progress());
        return places;
    }

    void read_once(std::size_t room, const std::stop_token& stop) {
        column given(unsaved_type<record>);
        read_buffer buffer{&given, {}, room};
        source_input<record> input(buffer);
        place.has_ended = !source_.read(input, stop);
        place.position = position();
        auto mark = buffer.watermarks.begin();
        for (std::size_t index = 0;; ++index) {
            for (; mark != buffer.watermarks.end() && mark->records_before <= index; ++mark) {
                place.watermark = std::max(place.watermark, mark->time);
            }
            if (index == given.size()) return;
            accept(given.values<record>()[index]);
        }
    }

    source_place place;
    std::vector<event_time> watermarks;  // before each record that this reading has seen

private:
    void accept(const record& given) {
        const std::string which = "record " + std::to_string(place.records + 1);
        expect(place.records < expected_.size(), which + " should not be there");
        expect(given == expected_[place.records], which + " is not the expected one");
        watermarks.push_back(place.watermark);
        ++place.records;
    }

    [[nodiscard]] std::string progress() const {
        return std::to_string(place.records) + " of " + std::to_string(expected_.size()) +
               " records";
    }

    Source source_;
    const std::vector<record>& expected_;
};

template <class Open, flow_source Source>
class source_checks {
public:
    using reading = source_reading<Source>;
    using records = std::vector<typename Source::record>;

    static std::vector<std::string> run(Open open, records expected, duration patience) {
        const trial fresh{
            std::move(open), std::make_shared<const records>(std::move(expected)), patience, {}};
        std::vector<std::string> broken;
        for (const auto& [promise, check] : promises) {
            auto work = [fresh, check = check](std::stop_token stop) {
                trial subject = fresh;
                subject.stop = std::move(stop);
                check(subject);
            };
            // A check may have a call of its own to watch, which must have its say first.
            const duration longer = std::min(patience, duration::max() / 2) * 2;
            note_if_broken(broken, promise, [&] { call_watched(work, patience, longer); });
        }
        return broken;
    }

private:
    struct trial {
        reading start() { return {open(), *expected}; }

        /// Up to 16 places, spread over the stream, with the first and the last.
        std::vector<source_place> some_places() {
            std::vector<source_place> all = start().read_all(1, stop);
            if (all.size() <= 16) return all;
            std::vector<source_place> some(16);
            for (std::size_t i = 0; i < 16; ++i) some[i] = all[i * (all.size() - 1) / 15];
            return some;
        }

        Open open;
        std::shared_ptr<const records> expected;
        duration patience;
        std::stop_token stop;
    };

    static constexpr std::array<std::size_t, 3> rooms{1, 3, 4096};

    static void gives_its_records(trial& subject) {
        for (const std::size_t room : rooms) subject.start().read_all(room, subject.stop);
    }

    static void resumes(trial& subject) {
        for (const source_place& from : subject.some_places()) {
            try {
                reading resumed = subject.start();
                resumed.resume(from);
                resume_again(subject, resumed.read_all(3, subject.stop));
            } catch (...) {
                expect(false, "resumed after record " + std::to_string(from.records) + ", " +
                                  describe(std::current_exception()));
            }
        }
    }

    /// The positions of a source that was itself resumed must be as good.
    static void resume_again(trial& subject, const std::vector<source_place>& places) {
        if (places.empty()) return;
        reading resumed = subject.start();
        resumed.resume(places.front());
        resumed.read_all(rooms.back(), subject.stop);
    }

    /// A job resumes a second time if its checkpoint changes during the start.
    static void resumes_twice_or_says_so(trial& subject) {
        const std::vector<source_place> places = subject.some_places();
        if (places.size() < 2) return;
        const std::array ends{&places.front(), &places[places.size() / 2]};
        for (std::size_t last = 0; last < 2; ++last) {
            reading resumed = subject.start();
            resumed.resume(*ends[1 - last]);
            if (failure_of([&] { resumed.resume(*ends[last]); })) continue;
            if (resumed.position() == ends[last]->position) resumed.read_all(3, subject.stop);
        }
    }

    static void watermarks_depend_on_the_data(trial& subject) {
        reading whole = subject.start();
        whole.read_all(1, subject.stop);
        const auto expect_same = [&](reading& other, std::size_t room, const std::string& how) {
            // The other checks report wrong records.
            if (failure_of([&] { return other.read_all(room, subject.stop); })) return;
            expect(std::equal(other.watermarks.rbegin(), other.watermarks.rend(),
                              whole.watermarks.rbegin()),
                   "the records have other watermarks " + how);
        };
        for (const std::size_t room : rooms) {
            reading other = subject.start();
            expect_same(other, room, "in reads of " + std::to_string(room));
        }
        for (const source_place& from : subject.some_places()) {
            reading resumed = subject.start();
            resumed.resume(from);
            expect_same(resumed, 1, "after a restart at record " + std::to_string(from.records));
        }
    }

    static void quiet_reads_can_be_stopped(trial& subject) {
        const auto quiet = std::make_shared<reading>(subject.start());
        if (!quiet->is_endless()) return;
        quiet->read_all(rooms.back(), subject.stop);
        if (quiet->place.has_ended) return;
        constexpr bool never_waits = requires { requires Source::never_waits; };
        const auto read = [quiet, kept = subject.expected](const std::stop_token& stop) {
            const std::exception_ptr failure = failure_of([&] { quiet->read_once(1, stop); });
            expect(!never_waits || !stop.stop_requested(), "it waits, though it has never_waits");
            if (failure && !(stop.stop_requested() && answers_a_stop(failure))) rethrow(failure);
        };
        // The stop comes late enough to find the read waiting.
        const duration delay = never_waits ? subject.patience / 2 : subject.patience / 300;
        call_watched(read, delay, subject.patience);
    }

    static constexpr auto promises = std::to_array<promise_check<trial>>({
        {"it gives its records in order, whatever the room", gives_its_records},
        {"resume goes on from any position", resumes},
        {"a second resume works, throws, or shows in the position", resumes_twice_or_says_so},
        {"watermarks depend on the data alone", watermarks_depend_on_the_data},
        {"a quiet read gives nothing, and ends when asked to stop", quiet_reads_can_be_stopped},
    });
};

}  // namespace tidegate::detail::conformance
