// One attempt at a request, on a libcurl easy handle that serves many in turn.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <utility>

#include <curl/curl.h>
#include <pugixml.hpp>

#include <tidegate/adapters/s3/detail/address.hpp>
#include <tidegate/adapters/s3/detail/request.hpp>
#include <tidegate/adapters/s3/options.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail::s3 {

using clock = std::chrono::steady_clock;

class exchange {
public:
    exchange(const s3_options& options, void* owner) {
        if (!easy_) throw std::bad_alloc();
        set(CURLOPT_PRIVATE, owner);
        set(CURLOPT_NOSIGNAL, 1L);
        set(CURLOPT_PATH_AS_IS, 1L);  // `..` in a key is part of the key
        set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
        set(CURLOPT_ERRORBUFFER, curl_message_.data());
        set(CURLOPT_SSL_VERIFYPEER, options.verify_tls ? 1L : 0L);
        set(CURLOPT_SSL_VERIFYHOST, options.verify_tls ? 2L : 0L);
        if (!options.ca_file.empty()) {
            set(CURLOPT_CAINFO, options.ca_file.c_str());
            set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
        }
        set(CURLOPT_PREREQFUNCTION, &on_connected);
        set(CURLOPT_READFUNCTION, &on_read);
        set(CURLOPT_SEEKFUNCTION, &on_seek);
        set(CURLOPT_WRITEFUNCTION, &on_write);
        for (const CURLoption data :
             {CURLOPT_PREREQDATA, CURLOPT_READDATA, CURLOPT_SEEKDATA, CURLOPT_WRITEDATA}) {
            set(data, this);
        }
    }

    exchange(const exchange&) = delete;
    exchange& operator=(const exchange&) = delete;

    [[nodiscard]] CURL* handle() const noexcept { return easy_.get(); }
    [[nodiscard]] clock::time_point last_activity() const noexcept { return now_.last_activity; }
    [[nodiscard]] bool sent_whole() const noexcept {
        return now_.sends > 0 && now_.sent == asked_->body.size;
    }

    /// Readies the handle. `asked` outlives the attempt.
    void prepare(const request& asked, const address& to, const fields& headers) {
        asked_ = &asked;
        now_ = attempt();
        curl_message_[0] = '\0';
        set(CURLOPT_URL, to.url().c_str());
        set_method(asked);
        set_headers(headers);
        // libcurl allocates these for each request, so a small one should ask for little. What is
        // received is copied again, so it should still be in the processor's cache by then.
        // It is only a hint, and after a failed name look-up libcurl before 8.7 refuses it.
        (void)curl_easy_setopt(handle(), CURLOPT_BUFFERSIZE,
                               buffer_for(asked.size_hint, 128 << 10));
        set(CURLOPT_UPLOAD_BUFFERSIZE, buffer_for(asked.body.size, 512 << 10));
    }

    /// What came of an attempt that libcurl ended with `code`. Throws what a callback threw.
    response conclude(CURLcode code) {
        if (now_.thrown) rethrow(std::exchange(now_.thrown, nullptr));
        if (code != CURLE_OK) {
            response answer =
                broken(curl_message_[0] ? curl_message_.data() : curl_easy_strerror(code));
            answer.fault_may_pass = may_pass(code);
            return answer;
        }
        if (!now_.has_headers) take_headers();
        if (now_.received != now_.expected) return broken("the body was cut short");
        return now_.is_data ? so_far() : with_document();
    }

    response broken(std::string fault) const {
        response answer = so_far();
        answer.fault = std::move(fault);
        return answer;
    }

private:
    // A page of 1,000 keys, each of 1,024 bytes that all need encoding, is a little over 3 MiB.
    static constexpr std::size_t largest_document = std::size_t{8} << 20U;

    struct attempt {
        clock::time_point last_activity = clock::now();
        int sends = 0;  // libcurl itself sends again if a kept connection turns out to be dead
        std::uint64_t sent = 0;
        bool has_headers = false;
        bool is_data = false;
        std::uint64_t expected = 0;
        std::uint64_t received = 0;
        std::string text;
        std::exception_ptr thrown;
    };

    void set(CURLoption option, auto value) {
        const CURLcode code = curl_easy_setopt(handle(), option, value);
        if (code == CURLE_OK) return;
        raise(errc::io_error,
              std::string("libcurl refused an option: ") + curl_easy_strerror(code));
    }

    void set_method(const request& asked) {
        set(CURLOPT_HTTPGET, 1L);
        if (asked.method == "HEAD") set(CURLOPT_NOBODY, 1L);
        if (asked.method == "PUT" || asked.method == "POST") {
            set(CURLOPT_UPLOAD, 1L);
            set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(asked.body.size));
        }
        set(CURLOPT_CUSTOMREQUEST, std::string(asked.method).c_str());
    }

    void set_headers(const fields& headers) {
        // An empty header turns off libcurl's own, here a round trip before each upload.
        headers_.reset(curl_slist_append(nullptr, "Expect:"));
        std::string line;
        for (const auto& [name, value] : headers) {
            // To libcurl, "name:" removes a header, and "name;" sends it empty.
            line.assign(name).append(value.empty() ? ";" : ": ").append(value);
            if (line.find('\r') != std::string::npos || line.find('\n') != std::string::npos) {
                raise(errc::invalid_argument, "the S3 header " + name + " has a line break in it");
            }
            if (!headers_ || !curl_slist_append(headers_.get(), line.c_str()))
                throw std::bad_alloc();
        }
        set(CURLOPT_HTTPHEADER, headers_.get());
    }

    static long buffer_for(std::uint64_t bytes, std::uint64_t most) {
        constexpr std::uint64_t for_headers = 16 << 10;
        return static_cast<long>(std::min(bytes, most - for_headers) + for_headers);
    }

    static bool may_pass(CURLcode code) {
        return code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE &&
               code != CURLE_URL_MALFORMAT && code != CURLE_UNSUPPORTED_PROTOCOL;
    }

    [[nodiscard]] response so_far() const {
        response answer{.handle = handle(), .repeated = now_.sends > 1};
        curl_easy_getinfo(handle(), CURLINFO_RESPONSE_CODE, &answer.status);
        return answer;
    }

    response with_document() {
        response answer = so_far();
        if (!now_.text.empty() &&
            document_.load_buffer(now_.text.data(), now_.text.size(),
                                  pugi::parse_default | pugi::parse_ws_pcdata_single)) {
            answer.document = document_.document_element();
        }
        const std::string_view root = asked_->answer_root;
        if (answer.succeeded() && !root.empty() && root != answer.document.name()) {
            answer.fault = "the answer is not a whole " + std::string(root) + " in XML";
        }
        return answer;
    }

    // Only the body of a success that has passed the request's checks reaches its sink.
    void take_headers() {
        now_.has_headers = true;
        const response answer = so_far();
        now_.is_data = asked_->on_headers && answer.succeeded();
        if (now_.is_data) now_.expected = asked_->on_headers(answer);
    }

    void receive(std::span<const char> bytes) {
        if (!now_.has_headers) take_headers();
        const std::uint64_t room =
            now_.is_data ? now_.expected - now_.received : largest_document - now_.text.size();
        if (bytes.size() > room) {
            raise(errc::io_error,
                  "the store sent more than was asked for of '" + asked_->object.path() + "'");
        }
        if (now_.is_data) {
            asked_->sink(now_.received, std::as_bytes(bytes));
            now_.received += bytes.size();
        } else {
            now_.text.append(bytes.data(), bytes.size());
        }
    }

    std::size_t send(std::span<char> room) {
        const std::size_t count =
            std::min<std::uint64_t>(room.size(), asked_->body.size - now_.sent);
        if (count > 0) asked_->body.read(now_.sent, std::as_writable_bytes(room.first(count)));
        now_.sent += count;
        return count;
    }

    // An exception must not unwind through libcurl, so it waits for conclude().
    template <std::invocable<exchange&> Work>
    static std::size_t guarded(void* user, std::size_t on_failure, Work work) noexcept {
        exchange& self = *static_cast<exchange*>(user);
        self.now_.last_activity = clock::now();
        try {
            return work(self);
        } catch (...) {
            self.now_.thrown = std::current_exception();
            return on_failure;
        }
    }

    static std::size_t on_write(char* data, std::size_t, std::size_t size, void* user) noexcept {
        return guarded(user, size + 1, [&](exchange& self) {
            self.receive({data, size});
            return size;
        });
    }

    static std::size_t on_read(char* data, std::size_t, std::size_t size, void* user) noexcept {
        return guarded(user, CURL_READFUNC_ABORT, [&](exchange& self) {
            return self.send({data, size});
        });
    }

    static int on_seek(void* user, curl_off_t offset, int /*from_start*/) noexcept {
        static_cast<exchange*>(user)->now_.sent = static_cast<std::uint64_t>(offset);
        return CURL_SEEKFUNC_OK;
    }

    static int on_connected(void* user, char*, char*, int, int) noexcept {
        attempt& now = static_cast<exchange*>(user)->now_;
        ++now.sends;
        now.last_activity = clock::now();
        return CURL_PREREQFUNC_OK;
    }

    const request* asked_ = nullptr;
    attempt now_;
    pugi::xml_document document_;
    std::array<char, CURL_ERROR_SIZE> curl_message_{};
    std::unique_ptr<curl_slist, freed_by<curl_slist_free_all>> headers_;
    std::unique_ptr<CURL, freed_by<curl_easy_cleanup>> easy_{curl_easy_init()};
};

}  // namespace tidegate::detail::s3
