// An S3 store as a `file_system`, with paths of the form s3://bucket/key.
//
//     const tidegate::s3_file_system s3;  // configured by AWS_* variables and profile files
//     tidegate::write_file(s3, "s3://state/jobs/latest", "17");
//     for (const tidegate::file_info& file : s3.list("s3://state/jobs")) std::cout << file.path;
#pragma once

#include <algorithm>
#include <memory>
#include <set>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/adapters/s3/detail/client.hpp>
#include <tidegate/adapters/s3/detail/reader.hpp>
#include <tidegate/adapters/s3/detail/writer.hpp>
#include <tidegate/adapters/s3/detail/xml.hpp>
#include <tidegate/adapters/s3/options.hpp>
#include <tidegate/files/file_system.hpp>

namespace tidegate {

/// Thread safety: any thread. Copies share credentials and connections.
/// Blocking: each call does its own I/O on the calling thread.
class s3_file_system {
public:
    /// Contacts nothing. Throws `errc::invalid_argument` if a setting is wrong or is found nowhere.
    explicit s3_file_system(s3_options options = {})
        : client_(std::make_shared<detail::s3::client>(std::move(options))) {}

    /// The options as the environment and the profile completed them.
    [[nodiscard]] const s3_options& options() const noexcept { return client_->options(); }

    /// The credentials that would sign a request now. This may call the `credentials_provider`.
    [[nodiscard]] s3_credentials credentials() const { return client_->credentials(); }

    [[nodiscard]] detail::s3::reader open(const std::string& path,
                                          const std::stop_token& stop = {}) const {
        return {client_, detail::s3::parse_object(path), stop};
    }

    [[nodiscard]] detail::s3::writer create(const std::string& path,
                                            const write_options& options = {}) const {
        return {client_, detail::s3::parse_object(path), options};
    }

    [[nodiscard]] std::vector<file_info> list(const std::string& directory,
                                              const std::stop_token& stop = {}) const {
        detail::s3::object_name prefix = detail::s3::parse_prefix(directory);
        if (!prefix.key.empty() && !prefix.key.ends_with('/')) prefix.key += '/';
        std::vector<file_info> files;
        std::set<std::string> seen;
        for (std::string token = list_page(prefix, "", files, stop); !token.empty();
             token = list_page(prefix, token, files, stop)) {
            if (seen.insert(token).second) continue;
            detail::s3::raise_about(errc::io_error, "list", prefix, "the store repeats a page");
        }
        std::ranges::sort(files, {}, &file_info::path);
        return files;
    }

    void remove(const std::string& path) const {
        detail::s3::request asked{"DELETE", "remove", detail::s3::parse_object(path)};
        asked.on_refusal = [](const detail::s3::response& answer) {
            return answer.status == 404 && answer.error_code() != "NoSuchBucket";
        };
        client_->perform(std::move(asked), {});
    }

private:
    friend class s3_copier;

    // Returns the token of the next page, if there is one.
    std::string list_page(const detail::s3::object_name& prefix, const std::string& token,
                          std::vector<file_info>& files, const std::stop_token& stop) const {
        detail::s3::request asked{"GET", "list", {prefix.bucket, ""}};
        // Unless they are encoded, some keys cannot be written in XML.
        asked.query = {{"list-type", "2"}, {"encoding-type", "url"}, {"prefix", prefix.key}};
        if (!token.empty()) asked.query.emplace_back("continuation-token", token);
        asked.answer_root = "ListBucketResult";
        std::string next;
        asked.on_success = [&](const detail::s3::response& answer) {
            next = detail::s3::read_page(answer.document, prefix, files);
        };
        client_->perform(std::move(asked), stop);
        return next;
    }

    std::shared_ptr<detail::s3::client> client_;
};

}  // namespace tidegate
