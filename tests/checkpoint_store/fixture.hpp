// A checkpoint store whose calls return when they are done.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/checkpoint_store.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/files/memory_file_system.hpp>

namespace test {

using ids = std::vector<tidegate::checkpoint_id>;

struct writer {
    explicit writer(tidegate::any_file_system where, const std::string& directory = "job",
                    tidegate::checkpoint_store_options options = {})
        : files(std::move(where)),
          store(tidegate::inline_executor{}, files, directory, std::move(options)),
          found(store.take_over().get()) {}

    /// A checkpoint with one new file, which holds its id.
    [[nodiscard]] tidegate::checkpoint_manifest prepare(tidegate::checkpoint_id id) const {
        const std::string text = std::to_string(id);
        const std::string path = found.state_directory + '/' + text;
        tidegate::write_file(files, path, text);
        return {.id = id, .states = {{"sums", "", {tidegate::whole_file{path, text.size()}}}}};
    }

    ids publish(tidegate::checkpoint_id id) { return store.publish(prepare(id)).get(); }

    /// The id in the file of the checkpoint that it took over from, or 0.
    [[nodiscard]] tidegate::checkpoint_id resumed() const {
        if (!found.checkpoint) return 0;
        const auto& file = std::get<tidegate::whole_file>(found.checkpoint->states[0].handles[0]);
        return std::stoull(tidegate::read_file(files, file.path));
    }

    tidegate::any_file_system files;
    tidegate::checkpoint_store store;
    tidegate::recovery_point found;
};

inline std::set<std::string> paths_in(const tidegate::memory_file_system& files) {
    std::set<std::string> paths;
    for (auto& file : files.list("")) paths.insert(std::move(file.path));
    return paths;
}

inline std::string manifest(int number) {
    return "job/manifest-00000000000" + std::to_string(number);
}

}  // namespace test
