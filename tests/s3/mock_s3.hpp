// A small S3 on loopback, whose answers a test can replace with faults.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <httplib.h>
#include <pugixml.hpp>

namespace test {

enum class s3_call { get, put, copy, remove, list, begin, put_part, complete, abort };

struct mock_request {
    s3_call call = s3_call::get;
    std::size_t nth = 0;  ///< Among the calls of its kind, from 1.
    httplib::Request http;

    [[nodiscard]] std::string header(const char* name) const { return http.get_header_value(name); }
    [[nodiscard]] std::string param(const char* name) const { return http.get_param_value(name); }
};

struct mock_reply {
    int status = 200;
    std::string body{};
    httplib::Headers headers{};
    /// Drops the connection after so many bytes of the body.
    std::optional<std::size_t> cut_after{};
    /// Runs once those bytes are sent.
    std::function<void()> before_cut{};
};

inline mock_reply error_reply(int status, const std::string& code,
                              const std::string& message = "as the test wished") {
    return {status, "<Error><Code>" + code + "</Code><Message>" + message + "</Message></Error>"};
}

/// What a faultless store does. Objects are known by their paths, as in "/bucket/key".
class mock_store {
public:
    void put(const std::string& path, std::string bytes) {
        const std::lock_guard lock(mutex_);
        objects_[path] = {std::move(bytes), new_etag()};
    }

    [[nodiscard]] std::optional<std::string> object(const std::string& path) const {
        const std::lock_guard lock(mutex_);
        const auto found = objects_.find(path);
        return found == objects_.end() ? std::nullopt : std::optional(found->second.bytes);
    }

    [[nodiscard]] std::size_t open_uploads() const {
        const std::lock_guard lock(mutex_);
        return uploads_.size();
    }

    mock_reply answer(const mock_request& request) {
        const std::lock_guard lock(mutex_);
        switch (request.call) {
            case s3_call::get:
                return get(request);
            case s3_call::put:
                return publish(request, request.http.body, metadata_of(request), "");
            case s3_call::copy:
                return publish(request, copied_by(request).bytes, copied_by(request).metadata,
                               "CopyObjectResult");
            case s3_call::remove:
                objects_.erase(request.http.path);
                return {204};
            case s3_call::begin:
                return begin(request);
            case s3_call::put_part:
                return put_part(request);
            case s3_call::complete:
                return complete(request);
            case s3_call::abort:
                uploads_.erase(request.param("uploadId"));
                return {204};
            case s3_call::list:  // MinIO is the model for this
                break;
        }
        return error_reply(501, "NotImplemented");
    }

private:
    struct version {
        std::string bytes;
        std::string etag;
        httplib::Headers metadata{};
    };

    struct open_upload {
        httplib::Headers metadata;
        std::map<std::string, version> parts{};  // by number
    };

    static httplib::Headers metadata_of(const mock_request& request) {
        httplib::Headers headers = request.http.headers;
        std::erase_if(headers,
                      [](const auto& each) { return !each.first.starts_with("x-amz-meta-"); });
        return headers;
    }

    std::string new_etag() { return '"' + std::to_string(++serial_) + '"'; }

    /// Whole objects only, whose names need no encoding.
    [[nodiscard]] const version& copied_by(const mock_request& request) const {
        return objects_.at(request.header("x-amz-copy-source"));
    }

    [[nodiscard]] mock_reply get(const mock_request& request) const {
        const auto found = objects_.find(request.http.path);
        if (found == objects_.end()) return error_reply(404, "NoSuchKey");
        const auto& [bytes, etag, metadata] = found->second;
        if (request.http.has_header("If-Match") && request.header("If-Match") != etag)
            return error_reply(412, "PreconditionFailed");
        httplib::Headers headers = metadata;
        headers.emplace("ETag", etag);
        if (request.http.ranges.empty()) return {200, bytes, headers};

        const auto first = static_cast<std::size_t>(request.http.ranges[0].first);
        if (first >= bytes.size()) return error_reply(416, "InvalidRange");
        // An open end is -1, and so the largest size.
        const auto last =
            std::min(static_cast<std::size_t>(request.http.ranges[0].second), bytes.size() - 1);
        const std::string range = "bytes " + std::to_string(first) + '-' + std::to_string(last) +
                                  '/' + std::to_string(bytes.size());
        headers.emplace("Content-Range", range);
        return {206, bytes.substr(first, last - first + 1), headers};
    }

    mock_reply publish(const mock_request& request, std::string bytes, httplib::Headers metadata,
                       const std::string& element) {
        if (request.header("If-None-Match") == "*" && objects_.contains(request.http.path))
            return error_reply(412, "PreconditionFailed");
        const std::string etag = new_etag();
        objects_[request.http.path] = {std::move(bytes), etag, std::move(metadata)};
        if (element.empty()) return {200, "", {{"ETag", etag}}};
        return {200, '<' + element + "><ETag>" + etag + "</ETag></" + element + '>'};
    }

    mock_reply begin(const mock_request& request) {
        const std::string id = "id/+=" + std::to_string(request.nth);  // must be encoded in a query
        uploads_[id] = {metadata_of(request)};
        return {200, "<InitiateMultipartUploadResult><UploadId>" + id +
                         "</UploadId></InitiateMultipartUploadResult>"};
    }

    mock_reply put_part(const mock_request& request) {
        const auto upload = uploads_.find(request.param("uploadId"));
        if (upload == uploads_.end()) return error_reply(404, "NoSuchUpload");
        const std::string etag = new_etag();
        version& part = upload->second.parts[request.param("partNumber")];
        if (request.http.has_header("x-amz-copy-source")) {
            part = {copied_by(request).bytes, etag};
            return {200, "<CopyPartResult><ETag>" + etag + "</ETag></CopyPartResult>"};
        }
        part = {request.http.body, etag};
        return {200, "", {{"ETag", etag}}};
    }

    mock_reply complete(const mock_request& request) {
        const auto upload = uploads_.find(request.param("uploadId"));
        if (upload == uploads_.end()) return error_reply(404, "NoSuchUpload");
        pugi::xml_document parts;
        parts.load_string(request.http.body.c_str());
        std::string bytes;
        for (const pugi::xml_node named : parts.child("CompleteMultipartUpload").children("Part")) {
            const version& part = upload->second.parts[named.child_value("PartNumber")];
            if (part.etag != named.child_value("ETag")) return error_reply(400, "InvalidPart");
            bytes += part.bytes;
        }
        mock_reply reply = publish(request, std::move(bytes), upload->second.metadata,
                                   "CompleteMultipartUploadResult");
        if (reply.status == 200) uploads_.erase(upload);
        return reply;
    }

    mutable std::mutex mutex_;
    std::map<std::string, version> objects_;
    std::map<std::string, open_upload> uploads_;  // by id
    std::size_t serial_ = 0;
};

/// Serves a `mock_store` on a free port. Destroy its clients first.
class mock_s3 : public mock_store {
public:
    /// Runs on a thread of the server. It may call `answer` for what would have been sent.
    using script = std::function<mock_reply(const mock_request&)>;

    mock_s3() {
        const httplib::Server::Handler handler = std::bind_front(&mock_s3::serve, this);
        const std::string any_path = R"([\s\S]*)";
        server_.Get(any_path, handler).Put(any_path, handler);
        server_.Post(any_path, handler).Delete(any_path, handler);
        server_.set_tcp_nodelay(true);
        port_ = server_.bind_to_any_port("127.0.0.1");
        if (port_ < 0) throw std::runtime_error("the mock found no free port");
        listener_ = std::jthread([this] { server_.listen_after_bind(); });
        while (!server_.is_running()) std::this_thread::yield();  // or stop() would be lost
    }
    mock_s3(const mock_s3&) = delete;
    mock_s3& operator=(const mock_s3&) = delete;
    ~mock_s3() {
        {
            const std::lock_guard lock(mutex_);
            closing_ = true;
        }
        closed_.notify_all();
        server_.stop();
    }

    [[nodiscard]] std::string endpoint() const {
        return "http://127.0.0.1:" + std::to_string(port_);
    }

    void on(s3_call call, script reply) {
        const std::lock_guard lock(mutex_);
        scripts_[call] = std::move(reply);
    }

    void always(s3_call call, const mock_reply& reply) {
        on(call, [reply](const mock_request&) { return reply; });
    }

    void at_first(std::size_t times, s3_call call, const mock_reply& reply) {
        on(call, [=, this](const mock_request& request) {
            return request.nth <= times ? reply : answer(request);
        });
    }

    /// For a script: keeps the client waiting for as long as the mock lives.
    void stall() {
        std::unique_lock lock(mutex_);
        closed_.wait(lock, [this] { return closing_; });
    }

    [[nodiscard]] std::vector<mock_request> seen(s3_call call) const {
        const std::lock_guard lock(mutex_);
        const auto found = seen_.find(call);
        return found == seen_.end() ? std::vector<mock_request>{} : found->second;
    }

private:
    static s3_call call_of(const httplib::Request& http) {
        const bool in_upload = http.has_param("uploadId");
        if (http.method == "POST") return in_upload ? s3_call::complete : s3_call::begin;
        if (http.method == "DELETE") return in_upload ? s3_call::abort : s3_call::remove;
        if (http.method != "PUT") return http.has_param("list-type") ? s3_call::list : s3_call::get;
        if (in_upload) return s3_call::put_part;
        return http.has_header("x-amz-copy-source") ? s3_call::copy : s3_call::put;
    }

    static void send(mock_reply reply, httplib::Response& response) {
        response.status = reply.status;
        response.headers = reply.headers;
        if (!reply.cut_after) {
            response.body = std::move(reply.body);
            return;
        }
        response.set_content_provider(reply.body.size(), "application/octet-stream",
                                      [reply](std::size_t, std::size_t, httplib::DataSink& sink) {
                                          sink.write(reply.body.data(), *reply.cut_after);
                                          if (reply.before_cut) reply.before_cut();
                                          return false;
                                      });
    }

    void serve(const httplib::Request& http, httplib::Response& response) {
        mock_request request{call_of(http), 0, http};
        // Or the library would cut the range out of every body, faulty or not, a second time.
        const_cast<httplib::Request&>(http).ranges.clear();

        std::unique_lock lock(mutex_);
        request.nth = seen_[request.call].size() + 1;
        seen_[request.call].push_back(request);
        const script reply = scripts_[request.call];
        lock.unlock();
        send(reply ? reply(request) : answer(request), response);
    }

    mutable std::mutex mutex_;
    std::condition_variable closed_;
    bool closing_ = false;
    std::map<s3_call, script> scripts_;
    std::map<s3_call, std::vector<mock_request>> seen_;
    httplib::Server server_;
    int port_ = 0;
    std::jthread listener_;
};

}  // namespace test
