// models [FACTOR]: runs every model, then weakens each memory order that they reached, one at a
// time, and requires some model to fail. A FACTOR above 1 multiplies the number of schedules, and
// also tries what spare_orders.hpp claims.
#include <array>
#include <cerrno>
#include <compare>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <vector>

#include <sys/wait.h>
#include <unistd.h>

#include "catalogue.hpp"
#include "spare_orders.hpp"

namespace {

using order = std::memory_order;

constexpr std::uint64_t schedules_for_each_model = 1000;
constexpr std::uint64_t schedules_for_a_weakening = 10'000;  // at most, in each model
constexpr std::uint64_t batch = 60;
constexpr std::string_view library = "include/tidegate/";

struct place {
    explicit place(const model::site& at) : line(at.line), operation(at.operation), file(at.file) {}
    auto operator<=>(const place&) const = default;

    [[nodiscard]] bool is_meant_by(const model::spare_order& spare) const {
        if (!file.ends_with(spare.file) || operation != spare.operation) return false;
        std::ifstream source{std::string(file)};
        std::string text;
        for (unsigned count = 0; count < line; ++count) std::getline(source, text);
        return text.find(spare.in_line) != std::string::npos;
    }

    unsigned line;
    std::string_view operation;
    std::string_view file;
};

struct use {
    order written = order::relaxed;
    std::vector<const model::check*> models;  // that reach it
};

std::map<place, use> reached;
const model::check* running_model = nullptr;
const place* changed_place = nullptr;
order changed_order = order::seq_cst;

order record(const model::site& at, order written) {
    if (written == order::relaxed || at.line == 0) return written;
    use& how = reached[place(at)];
    if (how.models.empty() || how.models.back() != running_model) {
        how.written = written;
        how.models.push_back(running_model);
    }
    return written;
}

order change(const model::site& at, order written) {
    return at.line == changed_place->line && place(at) == *changed_place ? changed_order : written;
}

const char* name_of(order given) {
    constexpr std::array names{"relaxed", "consume", "acquire", "release", "acq_rel", "seq_cst"};
    return names.at(static_cast<std::size_t>(given));
}

std::vector<order> one_step_weaker(order given, std::string_view operation) {
    if (given == order::relaxed) return {};
    if (given == order::acq_rel) return {order::acquire, order::release};
    if (given != order::seq_cst) return {order::relaxed};
    if (operation.ends_with("load")) return {order::acquire};
    return {operation.ends_with("store") ? order::release : order::acq_rel};
}

/// Runs in a child process, since a failure leaves the library's statics in no state to go on.
bool fails_with(const place& where, const use& how, order instead, std::uint64_t schedules) {
    std::cout << where.file.substr(where.file.rfind(library) + library.size()) << ':' << where.line
              << ", " << where.operation << ' ' << name_of(how.written) << " -> "
              << name_of(instead) << ": " << std::flush;
    const pid_t child = fork();
    if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
    if (child == 0) {
        changed_place = &where;
        changed_order = instead;
        for (std::uint64_t first = 1; first <= schedules; first += batch) {
            for (const model::check* each : how.models) {
                const std::string cause = model::explore(each->body, first, batch, &change).cause;
                if (cause.empty()) continue;
                std::cout << cause << " in \"" << each->name << '"' << std::endl;
                std::_Exit(1);
            }
        }
        std::cout << "every model passes" << std::endl;
        std::_Exit(0);
    }
    int status = 0;
    if (waitpid(child, &status, 0) < 0 || !WIFEXITED(status)) {
        throw std::runtime_error("the search crashed");
    }
    return WEXITSTATUS(status) != 0;
}

bool models_pass(std::uint64_t schedules) {
    for (const auto* each = model::check::first; each != nullptr; each = each->next) {
        running_model = each;
        std::cout << each->name << ": " << std::flush;
        const model::failure found = model::explore(each->body, 1, schedules, &record);
        std::cout << (found.cause.empty() ? "passes" : found.cause) << '\n' << found.last_steps;
        if (!found.cause.empty()) return false;
    }
    return true;
}

/// Returns how many orders are not as spare_orders.hpp says.
std::size_t count_surprises(std::uint64_t factor) {
    std::size_t surprises = 0;
    std::set<const model::spare_order*> matched;
    const auto surprise = [&](std::string_view advice) {
        std::cout << "    WRONG: " << advice << '\n';
        ++surprises;
    };
    for (const auto& [where, how] : reached) {
        if (where.file.find(library) == std::string_view::npos) continue;
        order needed = how.written;
        for (const model::spare_order& spare : model::spare_orders) {
            if (!where.is_meant_by(spare)) continue;
            matched.insert(&spare);
            needed = spare.enough;
            if (factor > 1 && fails_with(where, how, needed, schedules_for_each_model * factor)) {
                surprise("this order is needed; take it out of spare_orders.hpp");
            }
        }
        for (const order weaker : one_step_weaker(needed, where.operation)) {
            if (fails_with(where, how, weaker, schedules_for_a_weakening)) continue;
            surprise(
                "write a model that needs this order, or say in spare_orders.hpp why none can");
        }
    }
    for (const model::spare_order& spare : model::spare_orders) {
        if (matched.contains(&spare)) continue;
        std::cout << spare.file << ", " << spare.operation << ' ' << spare.in_line << '\n';
        surprise("no model reaches this entry of spare_orders.hpp");
    }
    return surprises;
}

}  // namespace

int main(int argc, char** argv) {
    const std::uint64_t factor = argc == 2 ? std::strtoull(argv[1], nullptr, 10) : 1;
    if (argc > 2 || factor == 0 || factor > 1'000'000) {
        std::cerr << "usage: models [FACTOR], where FACTOR is from 1 to 1000000\n";
        return 2;
    }
    std::thread([] {}).join();  // until a thread has started, shared_ptr counts without atomics
    if (!models_pass(schedules_for_each_model * factor)) return 1;
    const std::size_t surprises = count_surprises(factor);
    std::cout << surprises << " memory orders are not as expected\n";
    return surprises == 0 ? 0 : 1;
}
