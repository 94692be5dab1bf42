// The library takes paths apart without <filesystem>, and must get the same answers.
#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include <catch2/catch.hpp>

#include <tidegate/files/detail/path_parts.hpp>

TEST_CASE("every short path has the parts that <filesystem> gives it", "[files]") {
    std::vector<std::string> paths{""};
    for (std::size_t i = 0; paths[i].size() < 7; ++i) {
        for (const char next : {'/', '.', 'a'}) paths.push_back(paths[i] + next);
    }
    for (const std::string& text : paths) {
        CAPTURE(text);
        const std::filesystem::path path = text;
        CHECK(tidegate::detail::last_part_of(text) == path.filename().string());
        CHECK(std::filesystem::path(tidegate::detail::parent_of(text)) == path.parent_path());
        if (path.is_absolute() && path.has_relative_path()) {
            CHECK(tidegate::detail::normal_form_of(text) == path.lexically_normal().string());
        }
    }
}
