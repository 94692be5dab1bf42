// Turns stored entries back into the user's type: one by its id, or every dirty one.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/codec.hpp>
#include <tidegate/results/detail/entry_scan.hpp>

namespace tidegate::detail {

template <class Result, codec_for<Result> Codec>
std::optional<stored_result<Result>> load_result(const result_files<>& files, const Codec& codec,
                                                 const std::string& id, bool clean) {
    std::optional<stored_result<Result>> found;
    files.load(id, result_files<>::result_part, [&](byte_reader in) {
        found.emplace(stored_result<Result>{id, tidegate::decode<Result>(in, codec), clean});
    });
    return found;
}

template <class Result, codec_for<Result> Codec>
class dirty_scan final : public entry_scan<> {
public:
    dirty_scan(std::shared_ptr<const result_files<>> files, std::shared_ptr<const Codec> codec)
        : entry_scan<>(std::move(files)), codec_(std::move(codec)) {}

    dirty_listing<Result> report() {
        dirty_listing<Result> listing{{}, take_failures()};
        for (auto& each : found_) {
            if (each) listing.entries.push_back(std::move(*each));
        }
        return listing;
    }

private:
    std::vector<std::string> choose() override {
        std::vector<std::string> dirty = files().dirty_ids();
        found_.resize(dirty.size());
        return dirty;
    }

    // An entry that has gone since the listing is left out.
    void visit(std::size_t index, const std::string& id) override {
        if (auto entry = load_result<Result>(files(), *codec_, id, false)) {
            found_[index].emplace(std::move(*entry));
        }
    }

    std::shared_ptr<const Codec> codec_;
    std::vector<std::optional<stored_result<Result>>> found_;
};

}  // namespace tidegate::detail
