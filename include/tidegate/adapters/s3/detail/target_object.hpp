// The requests that make an object: at once, or as a multipart upload.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <openssl/rand.h>

#include <tidegate/adapters/s3/detail/failure.hpp>
#include <tidegate/adapters/s3/detail/part_sizes.hpp>
#include <tidegate/adapters/s3/detail/request.hpp>
#include <tidegate/adapters/s3/detail/signer.hpp>
#include <tidegate/adapters/s3/detail/xml.hpp>

namespace tidegate::detail::s3 {

/// Either `put` or `copy`; or `begin`, the parts and `complete`. Then `check_who_wrote`, or after a
/// failure, `abort`.
///
/// If the answer to a write is lost, its retry finds the key taken or the upload gone. So the
/// object carries a random mark, which tells our own first attempt from another writer's.
///
/// A completion that races with another write spoils its upload. If the key is still free after
/// `check_who_wrote`, what remains is `start_over` or `raise_conflict`.
class target_object {
public:
    target_object(object_name name, bool overwrite)
        : name_(std::move(name)), overwrite_(overwrite) {}

    [[nodiscard]] bool begun() const noexcept { return !upload_id_.empty(); }
    [[nodiscard]] std::size_t parts_started() const noexcept { return etags_.size(); }
    [[nodiscard]] std::size_t parts_done() const noexcept { return parts_done_; }
    [[nodiscard]] bool must_start_over() const noexcept { return must_start_over_; }

    /// Headers such as Content-Type, for `put` or `begin` to give the object.
    void set_metadata(fields metadata) {
        metadata_ = std::move(metadata);
        std::erase_if(metadata_, [](const auto& each) { return each.first == mark_header; });
    }

    request put(payload body) {
        request asked = publishing("PUT");
        describe(asked);
        asked.uploads_data = true;
        if (!overwrite_) add_mark(asked);
        asked.body = std::move(body);
        return asked;
    }

    /// Only for overwriting: many stores ignore If-None-Match on a copy.
    request copy(const fields& source) {
        request asked = publishing("PUT");
        asked.headers = source;
        asked.describes_object = true;
        asked.answer_root = "CopyObjectResult";
        return asked;
    }

    request begin() {
        request asked = writing("POST", {{"uploads", ""}});
        describe(asked);
        add_mark(asked);
        asked.when_stopped = on_stop::await_if_sent;  // only its answer lets us abort it
        asked.answer_root = "InitiateMultipartUploadResult";
        asked.on_success = [this](const response& answer) {
            upload_id_ = required(answer.document.child_value("UploadId"), "UploadId");
        };
        return asked;
    }

    request put_part(payload body) {
        request asked = next_part([](const response& answer) { return answer.header("etag"); });
        asked.uploads_data = true;
        asked.body = std::move(body);
        return asked;
    }

    request copy_part(const fields& source) {
        request asked = next_part([](const response& answer) {
            return std::string(answer.document.child_value("ETag"));
        });
        asked.headers = source;
        asked.answer_root = "CopyPartResult";
        return asked;
    }

    request complete() {
        request asked = publishing("POST");
        asked.query = {{"uploadId", upload_id_}};
        asked.headers.emplace_back("content-type", "application/xml");
        std::string text = completion_document(etags_);
        asked.body.size = text.size();
        asked.body.read = [text = std::move(text)](std::uint64_t at, std::span<std::byte> into) {
            std::memcpy(into.data(), &text[at], into.size());
        };
        asked.conflict_is_final = !overwrite_;
        asked.answer_root = "CompleteMultipartUploadResult";
        asked.on_success = [this](const response&) { upload_id_.clear(); };
        return asked;
    }

    /// If the last write found the key taken, perhaps by its own first attempt, the request that
    /// finds out who wrote the object.
    std::optional<request> check_who_wrote() {
        if (!std::exchange(in_doubt_, false)) return std::nullopt;
        request asked{.method = "HEAD", .action = "tell whether a retry wrote", .object = name_};
        asked.on_success = [this](const response& answer) {
            if (answer.header(mark_header) != mark_) overwrite_ ? raise_lost() : raise_taken();
            upload_id_.clear();
        };
        asked.on_refusal = [this](const response& answer) {
            if (answer.status == 404 && !lost_race_) raise_lost();
            must_start_over_ = answer.status == 404;
            return must_start_over_;
        };
        return asked;
    }

    /// Aborts the upload, after which `begin` may come again.
    request start_over() {
        must_start_over_ = false;
        request asked = writing("DELETE", {{"uploadId", upload_id_}});
        asked.on_success = [this](const response&) {
            upload_id_.clear();
            etags_.clear();
            parts_done_ = 0;
        };
        asked.on_refusal = [forget = asked.on_success](const response& answer) {
            if (answer.status == 404) forget(answer);
            return answer.status == 404;
        };
        return asked;
    }

    [[noreturn]] void raise_conflict() const {
        raise_about(errc::io_error, "write", name_,
                    "another write or a removal of this key raced with the upload, and the store "
                    "wants all of it again (ConditionalRequestConflict); write the file again");
    }

    std::optional<request> abort() {
        if (!begun()) return std::nullopt;
        request asked = writing("DELETE", {{"uploadId", std::exchange(upload_id_, "")}});
        asked.action = "abort the upload of";
        asked.when_stopped = on_stop::carry_on;
        asked.on_refusal = [](const response& answer) { return answer.status == 404; };
        return asked;
    }

private:
    static constexpr const char* mark_header = "x-amz-meta-tidegate-write";

    [[nodiscard]] request writing(std::string_view method, fields query = {}) const {
        return {.method = method, .action = "write", .object = name_, .query = std::move(query)};
    }

    // A request that makes the object appear.
    request publishing(std::string_view method) {
        request asked = writing(method);
        asked.when_stopped = on_stop::await_if_sent;
        if (!overwrite_) asked.headers.emplace_back("if-none-match", "*");
        asked.on_refusal = [this](const response& answer) {
            const bool taken = !overwrite_ && failed_precondition(answer);
            lost_race_ = begun() && !overwrite_ && says_conflict(answer);
            in_doubt_ =
                lost_race_ || (answer.repeated && (taken || has_code(answer, {"NoSuchUpload"})));
            if (taken && !in_doubt_) raise_taken();
            return in_doubt_;
        };
        return asked;
    }

    request next_part(std::string (*etag_of)(const response&)) {
        const std::size_t index = etags_.size();
        if (index == most_parts) {
            raise_about(errc::invalid_argument, "write", name_, "it needs over 10,000 parts");
        }
        etags_.emplace_back();
        request asked =
            writing("PUT", {{"partNumber", std::to_string(index + 1)}, {"uploadId", upload_id_}});
        asked.on_success = [this, index, etag_of](const response& answer) {
            etags_[index] = required(etag_of(answer), "ETag");
            ++parts_done_;
        };
        return asked;
    }

    void describe(request& asked) const {
        asked.describes_object = true;
        asked.headers.insert(asked.headers.end(), metadata_.begin(), metadata_.end());
    }

    void add_mark(request& asked) {
        std::array<unsigned char, 16> noise{};
        if (RAND_bytes(noise.data(), noise.size()) != 1) {
            raise_about(errc::io_error, "write", name_, "OpenSSL has no random bytes");
        }
        mark_ = to_hex(std::string(noise.begin(), noise.end()));
        asked.headers.emplace_back(mark_header, mark_);
    }

    [[nodiscard]] std::string required(std::string value, const std::string& what) const {
        if (value.empty()) raise_about(errc::io_error, "write", name_, "the store gave no " + what);
        return value;
    }

    [[noreturn]] void raise_taken() const {
        raise_about(errc::already_exists, "write", name_, "it exists already");
    }

    [[noreturn]] void raise_lost() const {
        raise_about(errc::io_error, "write", name_,
                    "a retry was refused, and the store does not have what was written");
    }

    object_name name_;
    bool overwrite_;
    fields metadata_;
    std::string mark_;
    std::string upload_id_;  // while there is an upload to abort
    std::vector<std::string> etags_;
    std::size_t parts_done_ = 0;
    bool in_doubt_ = false;
    bool lost_race_ = false;
    bool must_start_over_ = false;
};

}  // namespace tidegate::detail::s3
