// A sink that a restart would give its last rows again.
// expect: committed_rows()
#include <tidegate/flow.hpp>

struct printer {
    void commit(std::uint64_t first_row, std::span<const int> rows);
};

void misuse(const tidegate::stream<int>& numbers) { numbers.write("out", printer{}); }
