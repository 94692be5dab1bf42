// One request to the store and its response, as the code that knows S3's protocol sees them.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

#include <curl/curl.h>
#include <pugixml.hpp>

#include <tidegate/adapters/s3/detail/address.hpp>
#include <tidegate/core/detail/to_number.hpp>
#include <tidegate/files/file_system.hpp>

namespace tidegate::detail::s3 {

/// Valid only during the call that it is given to.
struct response {
    CURL* handle = nullptr;
    long status = 0;
    pugi::xml_node document{};  ///< The root element of the body, if that is XML.
    std::string fault{};        ///< Why no whole answer came, if none did.
    bool fault_may_pass = true;
    /// The request went out more than once, so it may have met the effect of its own first attempt.
    bool repeated = false;

    /// Empty if there is none.
    [[nodiscard]] std::string header(const char* name) const {
        curl_header* found = nullptr;
        const CURLHcode code = curl_easy_header(handle, name, 0, CURLH_HEADER, -1, &found);
        return code == CURLHE_OK ? found->value : "";
    }

    [[nodiscard]] fields all_headers() const {
        fields all;
        for (curl_header* each = nullptr;
             (each = curl_easy_nextheader(handle, CURLH_HEADER, -1, each)) != nullptr;) {
            all.emplace_back(each->name, each->value);
        }
        return all;
    }

    /// Zero if the store gave none.
    [[nodiscard]] std::chrono::seconds retry_after() const {
        curl_off_t seconds = 0;
        curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &seconds);
        return std::chrono::seconds(seconds > 0 ? seconds : 0);
    }

    /// A slow operation sends 200 before it knows its outcome, and any error after that.
    [[nodiscard]] bool has_error() const { return std::string_view(document.name()) == "Error"; }
    [[nodiscard]] std::string_view error_code() const { return document.child_value("Code"); }
    [[nodiscard]] bool succeeded() const {
        return fault.empty() && status / 100 == 2 && !has_error();
    }
};

/// A body to send. `read(offset, into)` fills `into` or throws, and starts over for each attempt.
struct payload {
    std::uint64_t size = 0;
    std::function<void(std::uint64_t, std::span<std::byte>)> read{};
};

/// Takes the bytes at an offset. It too starts over for each attempt.
using byte_sink = std::function<void(std::uint64_t, const_bytes)>;

/// What becomes of a request when its work is stopped.
enum class on_stop {
    drop,
    await_if_sent,  ///< The store may be acting on it, and the caller needs to know.
    carry_on,       ///< It tidies up.
};

/// An exception from any of its functions fails the work that it belongs to, with no retry.
struct request {
    std::string_view method;
    const char* action;  ///< For errors: "cannot ACTION 'PATH'".
    object_name object;
    fields query{};
    fields headers{};
    const std::string* if_match = nullptr;  ///< An ETag, if it is known by the time of an attempt.
    payload body{};
    bool uploads_data = false;       ///< Its body is an object, or a part of one.
    bool describes_object = false;   ///< Its headers decide the metadata of a new object.
    bool conflict_is_final = false;  ///< After losing a race with another write, it cannot succeed.
    on_stop when_stopped = on_stop::drop;
    /// Bytes that the store has to copy before it answers, perhaps in silence.
    std::uint64_t bytes_to_copy = 0;

    /// The root element that the body of a success must have, if any.
    std::string_view answer_root{};
    /// For object data: checks the headers of a success, and says how many bytes `sink` will get.
    std::function<std::uint64_t(const response&)> on_headers{};
    byte_sink sink{};
    std::uint64_t size_hint = 0;

    std::function<void(const response&)> on_success{};
    /// Sees a refusal that will not be retried, and returns true if that is no failure.
    std::function<bool(const response&)> on_refusal{};
};

}  // namespace tidegate::detail::s3
