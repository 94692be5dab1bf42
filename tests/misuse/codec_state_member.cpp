// A member that has no codec, in a keyed_state's value whose fields have no names.
// expect: numbered_member_needs_a_codec<visits, 2, place>
#include <tidegate/checkpoint/keyed_state.hpp>

struct place {};

struct visits {
    int count;
    place last;
    static auto fields(auto& self) { return std::tie(self.count, self.last); }
};

auto misuse(tidegate::keyed_state<int, visits>& state) { return state.read(1); }
