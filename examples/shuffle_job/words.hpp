// Counting words: finding them in a part of a file, and lists of counts as bytes.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <queue>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <unistd.h>

#include <tidegate/core.hpp>
#include <tidegate/core/field_names.hpp>

#include "shuffle_job/posix.hpp"

namespace shuffle_job {

inline void check_stop(const std::stop_token& stop) {
    if (stop.stop_requested()) throw tidegate::error(tidegate::errc::cancelled, "interrupted");
}

/// A word belongs to the split in which it starts, however far it goes on.
struct split {
    std::uint64_t text_begin = 0;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    std::uint64_t text_end = 0;

    TIDEGATE_FIELDS(text_begin, begin, end, text_end);
};

constexpr bool is_space(char byte) noexcept {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

inline std::string_view read_at(int file, std::uint64_t offset, std::span<char> into) {
    const auto size = uninterrupted(
        [&] { return ::pread(file, into.data(), into.size(), static_cast<off_t>(offset)); });
    if (size < 0) throw_errno("read the input");
    if (size == 0) throw std::runtime_error("the input became shorter while it was read");
    return {into.data(), static_cast<std::size_t>(size)};
}

template <std::invocable<std::string_view> OnWord>
void for_each_word(int file, const split& part, const std::stop_token& stop, OnWord on_word,
                   std::size_t read_size = std::size_t{256} << 10U) {
    std::vector<char> buffer(read_size);
    bool is_foreign = part.begin > part.text_begin;  // until the first space, from a byte earlier
    std::uint64_t offset = part.begin - (is_foreign ? 1 : 0);
    std::string cut;  // the start of a word that the last read ended in
    std::string_view rest;
    while (offset < (cut.empty() ? part.end : part.text_end)) {
        if (rest.empty()) {
            check_stop(stop);
            const std::size_t wanted = std::min(buffer.size(), part.text_end - offset);
            rest = read_at(file, offset, std::span(buffer).first(wanted));
        }
        const std::string_view piece(rest.begin(), std::ranges::find_if(rest, is_space));
        const bool is_whole = piece.size() < rest.size();
        if (!is_foreign && (!is_whole || !cut.empty())) cut += piece;
        if (is_whole) {
            const std::string_view word = cut.empty() ? piece : cut;
            if (!is_foreign && !word.empty()) on_word(word);
            cut.clear();
            is_foreign = false;
        }
        const std::size_t used = piece.size() + (is_whole ? 1 : 0);
        rest.remove_prefix(used);
        offset += used;
    }
    if (!cut.empty()) on_word(cut);
}

struct word_hash : std::hash<std::string_view> {
    using is_transparent = void;
};

using word_counts = std::unordered_map<std::string, std::uint64_t, word_hash, std::equal_to<>>;

inline void add(word_counts& counts, std::string_view word, std::uint64_t count) {
    const auto found = counts.find(word);
    (found != counts.end() ? found : counts.emplace(word, 0).first)->second += count;
}

/// A list of counts is a word and a number, again and again, so joined lists are a list too.
inline void put_count(tidegate::byte_writer& list, std::string_view word, std::uint64_t count) {
    list.put_string(word);
    list.put_number(count);
}

inline void add_list(word_counts& counts, tidegate::const_bytes list) {
    for (tidegate::byte_reader in(list); !in.at_end();) {
        const std::string_view word = in.get_string();
        add(counts, word, in.get_number());
    }
}

inline std::string sorted_list(const word_counts& counts) {
    std::vector<std::pair<std::string_view, std::uint64_t>> sorted(counts.begin(), counts.end());
    std::ranges::sort(sorted);
    tidegate::byte_writer list;
    for (const auto& [word, count] : sorted) put_count(list, word, count);
    return std::move(list).take();
}

/// Prints sorted lists that have no word in common as one, on stdout.
inline void print_merged(const std::vector<std::string>& lists) {
    using head = std::pair<std::string_view, tidegate::byte_reader*>;
    std::priority_queue<head, std::vector<head>, std::greater<>> heads;
    const auto advance = [&](tidegate::byte_reader& in) {
        if (!in.at_end()) heads.emplace(in.get_string(), &in);
    };
    std::vector<tidegate::byte_reader> readers;
    readers.reserve(lists.size());
    for (const auto& list : lists) advance(readers.emplace_back(std::as_bytes(std::span(list))));
    while (!heads.empty()) {
        const auto [word, in] = heads.top();
        heads.pop();
        std::fwrite(word.data(), 1, word.size(), stdout);
        std::printf("\t%ju\n", std::uintmax_t{in->get_number()});
        advance(*in);
    }
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw_errno("write the counts");
}

}  // namespace shuffle_job
