// Reads a job's source away from its home, whenever the channels have room.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/job/channel.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/future/future.hpp>

namespace tidegate::detail {

/// How far the source has been read.
struct source_progress {
    stream_position position = 0;
    std::uint64_t records = 0;
    event_time watermark = start_of_time;
    bool ended = false;

    static auto fields(auto& self) {
        return std::tie(self.position, self.records, self.watermark, self.ended);
    }
};

/// Numbers and routes what a source gives.
struct stream_writer {
    void add_record(std::string_view key, std::string_view record) {
        router.add({++progress.position, false, key, record});
        ++progress.records;
    }

    void add_watermark(event_time time) {
        if (time <= progress.watermark) return;
        progress.watermark = time;
        router.add({++progress.position, true, {}, tidegate::encode(time)});
    }

    batch_router router;
    source_progress progress{};
    std::size_t room = 1;  // the records that the read under way is asked for
};

/// The user's source, without its types.
class erased_source {
public:
    virtual ~erased_source() = default;
    virtual void resume(std::string_view position) = 0;
    virtual bool read(stream_writer& into, const std::stop_token& stop) = 0;
    virtual std::string position() = 0;
};

/// The position is taken with each read, so a checkpoint never has to ask a source that is waiting.
struct source_read {
    source_progress progress;
    std::string position;
    std::vector<channel_batch> batches;  // none if the read gave nothing
};

/// The sending ends of the channels. It belongs to the job's home.
class job_feed {
public:
    job_feed(std::unique_ptr<erased_source> source, any_executor reads, batch_router router,
             std::size_t subtasks)
        : reader_(std::make_shared<reader>(reader{std::move(source), {std::move(router)}})),
          reads_(std::move(reads)),
          queued_(subtasks) {}

    future<void> resume(const source_progress& progress, std::string position) {
        reader_->stream.progress = progress_ = progress;
        position_ = std::move(position);
        return async(reads_, [from = reader_, at = position_] { from->source->resume(at); });
    }

    future<source_read> read(std::size_t room) {
        return async(reads_, [from = reader_, room, stop = stop_.get_token()] {
            if (stop.stop_requested()) rethrow(stock_failure<errc::cancelled>());
            from->stream.room = room;
            return from->read(stop);
        });
    }

    void accept(source_read& read) {
        progress_ = read.progress;
        position_ = std::move(read.position);
    }

    void on_sent(std::size_t subtask, std::size_t count) { queued_[subtask] += count; }
    void on_taken(std::size_t subtask, std::size_t count) { queued_[subtask] -= count; }

    /// Any thread.
    void stop() const noexcept { std::stop_source(stop_).request_stop(); }
    void release_source() noexcept { reader_.reset(); }

    [[nodiscard]] bool is_over() const { return progress_.ended || stop_.stop_requested(); }
    [[nodiscard]] std::size_t longest_queue() const { return std::ranges::max(queued_); }
    [[nodiscard]] const std::vector<std::size_t>& queued() const noexcept { return queued_; }
    [[nodiscard]] const source_progress& progress() const noexcept { return progress_; }
    [[nodiscard]] const std::string& position() const noexcept { return position_; }

private:
    struct reader {
        source_read read(const std::stop_token& stop) {
            const stream_position before = stream.progress.position;
            stream.progress.ended = !source->read(stream, stop);
            if (stream.progress.ended) stream.add_watermark(end_of_time);
            source_read done{stream.progress, source->position(), {}};
            const stream_position end = stream.progress.position;
            if (end != before) done.batches = stream.router.take(end);
            return done;
        }

        std::unique_ptr<erased_source> source;
        stream_writer stream;
    };

    std::shared_ptr<reader> reader_;
    any_executor reads_;
    std::stop_source stop_;
    std::vector<std::size_t> queued_;
    source_progress progress_;  // of the last read that was accepted
    std::string position_;
};

}  // namespace tidegate::detail
