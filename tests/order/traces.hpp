// Reads the recordings of what Apache Flink did. Each file describes its format.
#pragma once

#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace test {

struct trace_op {
    char kind = 0;
    int id = 0;
    int key = 0;
};

struct trace {
    std::string name;
    std::vector<trace_op> ops;
    std::vector<std::string> expected;  // as written by event()
};

/// Something that happened to `id` during the op with this number.
inline std::string event(const std::string& what, int id, int op_number) {
    return what + ' ' + std::to_string(id) + ' ' + std::to_string(op_number);
}

inline std::vector<trace> read_traces(const std::string& file_name) {
    std::ifstream file(TIDEGATE_TEST_DIR "/order/" + file_name);
    std::vector<trace> traces;
    for (std::string line; std::getline(file, line);) {
        std::istringstream fields(line);
        std::string word;
        if (!(fields >> word) || word.starts_with('#') || word == "end") continue;
        if (word == "trace") {
            fields >> traces.emplace_back().name;
        } else if (word == "expect") {
            std::getline(fields >> std::ws, traces.back().expected.emplace_back());
        } else {
            trace_op& op = traces.back().ops.emplace_back(trace_op{.kind = word.front()});
            fields >> op.id >> op.key;
        }
    }
    return traces;
}

}  // namespace test
