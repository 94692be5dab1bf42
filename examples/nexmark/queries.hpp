// The seven queries. Each takes the stream of events, and gives the hashes of its rows.
#pragma once

#include <map>
#include <string>

#include <tidegate/flow.hpp>

#include "nexmark/digest.hpp"
#include "nexmark/events.hpp"

namespace nexmark {

using events = tidegate::timed_stream<event>;
using rows = tidegate::stream<row_hash>;
using query = rows (*)(const events&);

const std::map<std::string, query>& queries_by_name();

}  // namespace nexmark
