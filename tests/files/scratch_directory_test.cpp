// A scratch directory looks abandoned between its creation and its lock, and must survive that.
#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>

#include <catch2/catch.hpp>
#include <sys/stat.h>

#include <tidegate/files/detail/label.hpp>
#include <tidegate/files/detail/local/scratch_directory.hpp>

namespace scratch_directory_test {

struct removed_at_once {
    static constexpr std::string_view contents{};

    static std::string new_name(const struct stat&) { return tidegate::detail::unique_label(); }
    static std::string name_without_lock() { return {}; }
    static bool is_name(std::string_view name) { return name.size() == 16; }
    static bool free_lock_proves_death(std::string_view, const struct stat&, const struct stat&) {
        return true;
    }
    static bool should_search(const std::string&) { return false; }
};

TEST_CASE("a new scratch directory survives a search for abandoned ones", "[files]") {
    using directory = tidegate::detail::scratch_directory<removed_at_once>;
    const tidegate::detail::scratch_path parent(std::filesystem::temp_directory_path() /
                                                ("test-" + tidegate::detail::unique_label()));
    std::filesystem::create_directory(parent.path);
    int missing = 0;
    {
        const std::jthread searcher([&](const std::stop_token& stop) {
            while (!stop.stop_requested()) directory::remove_abandoned(parent.path);
        });
        for (int i = 0; i < 2000; ++i) {
            const directory made(parent.path);
            if (::mkdir(made.file("inner").c_str(), S_IRWXU) != 0) ++missing;
        }
    }
    CHECK(missing == 0);
    CHECK(std::filesystem::is_empty(parent.path));
}

}  // namespace scratch_directory_test
