// The XML documents of S3 that have some structure: a page of a listing, and a list of parts.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <curl/curl.h>
#include <pugixml.hpp>

#include <tidegate/adapters/s3/detail/address.hpp>
#include <tidegate/adapters/s3/detail/failure.hpp>
#include <tidegate/files/file_system.hpp>

namespace tidegate::detail::s3 {

/// Undoes `encoding-type=url`, which writes a space as `+`.
inline std::string decode_key(std::string text) {
    std::ranges::replace(text, '+', ' ');
    int size = 0;
    const curl_text key(curl_easy_unescape(nullptr, text.c_str(), 0, &size));
    if (!key) throw std::bad_alloc();
    return {key.get(), static_cast<std::size_t>(size)};
}

/// Adds the files on a page of the listing of `prefix`. Returns the token of the next page, if any.
inline std::string read_page(pugi::xml_node page, const object_name& prefix,
                             std::vector<file_info>& files) {
    const bool encoded = std::string_view(page.child_value("EncodingType")) == "url";
    for (const pugi::xml_node entry : page.children("Contents")) {
        const std::string text = entry.child_value("Key");
        const object_name name{prefix.bucket, encoded ? decode_key(text) : text};
        const std::optional<std::uint64_t> size = to_number(entry.child_value("Size"));
        if (!size || !name.key.starts_with(prefix.key)) {
            raise_about(errc::io_error, "list", prefix, "an entry has no size, or another prefix");
        }
        // Such a key stands for a folder. Some tools give it a body, which is no file's contents.
        if (!name.key.ends_with('/')) files.push_back({name.path(), *size});
    }
    if (!page.child("IsTruncated").text().as_bool()) return {};
    std::string token = page.child_value("NextContinuationToken");
    if (token.empty()) raise_about(errc::io_error, "list", prefix, "a page names no next page");
    return token;
}

// Not a stream, so that pugixml may have been built for another standard library.
struct string_writer final : pugi::xml_writer {
    void write(const void* data, std::size_t size) override {
        text.append(static_cast<const char*>(data), size);
    }

    std::string text;
};

inline std::string completion_document(const std::vector<std::string>& etags) {
    pugi::xml_document document;
    pugi::xml_node root = document.append_child("CompleteMultipartUpload");
    root.append_attribute("xmlns") = "http://s3.amazonaws.com/doc/2006-03-01/";
    for (std::size_t i = 0; i < etags.size(); ++i) {
        pugi::xml_node part = root.append_child("Part");
        part.append_child("PartNumber").text() = i + 1;
        part.append_child("ETag").text() = etags[i].c_str();
    }
    string_writer writer;
    document.save(writer, "", pugi::format_raw);
    return std::move(writer.text);
}

}  // namespace tidegate::detail::s3
