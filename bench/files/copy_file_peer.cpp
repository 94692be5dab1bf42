// The peer of S3: copies the tree under one directory to another with std::filesystem::copy_file.
#include <filesystem>

int main(int argc, char** argv) {
    namespace fs = std::filesystem;
    if (argc != 3) return 2;
    const fs::path from = argv[1];
    const fs::path to = argv[2];
    fs::create_directories(to);
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(from)) {
        const fs::path target = to / entry.path().lexically_relative(from);
        entry.is_directory() ? fs::create_directory(target) : fs::copy_file(entry, target);
    }
}
