// A sink that a restart would give its last rows again.
// expect: committed_rows()
#include <tidegate/flow.hpp>

struct printer {
    void commit(tidegate::checkpoint_id id, std::span<const int> rows);
};

void misuse(const tidegate::stream<int>& numbers) { numbers.write("out", printer{}); }
