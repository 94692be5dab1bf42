// Channels that cannot be steered.
// expect: Channels must have block(channel)
#include <tidegate/checkpoint/barrier_aligner.hpp>

struct inputs {};

void misuse(inputs& channels) { const tidegate::barrier_aligner<inputs> aligner(channels, 2); }
