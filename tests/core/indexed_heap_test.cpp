#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <random>

#include <tidegate/core/detail/indexed_heap.hpp>

#include "support/catch.hpp"

TEST_CASE("a heap keeps its least entry first and tells each where it is", "[indexed_heap]") {
    struct entry {
        unsigned rank;
        std::size_t name;

        bool operator<(const entry& other) const { return rank < other.rank; }
    };
    std::array<std::optional<std::size_t>, 150> places;
    const auto note = [&](const entry& moved, std::size_t place) { places[moved.name] = place; };
    tidegate::detail::indexed_heap<entry> heap;
    heap.set_capacity(places.size());

    std::mt19937 random(1);
    bool holds = true;
    for (int step = 0; step < 3'000; ++step) {
        const entry next{static_cast<unsigned>(random() % 50), random() % places.size()};
        std::optional<std::size_t>& place = places[next.name];
        if (!place) {
            heap.push(next, note);
        } else if (random() % 2 == 0) {
            heap.replace(*place, next, note);
        } else {
            heap.erase(*place, note);
            place.reset();
        }
        holds = holds && std::ranges::count(places, std::optional<std::size_t>()) ==
                             static_cast<std::ptrdiff_t>(places.size() - heap.size());
        for (std::size_t i = 0; i < heap.size(); ++i) {
            holds = holds && places[heap[i].name] == i && !(heap[i] < heap[0]);
        }
    }
    CHECK(holds);
}
