// The part of flows and `keyed_job` that does not depend on a program's types. Compile this file
// once and define TIDEGATE_SEPARATE_COMPILATION in the others, or link the target
// tidegate::compiled.
#include <tidegate/flow/detail/engine/entry.hpp>
#include <tidegate/flow/detail/savepoint/entry.hpp>

template struct tidegate::detail::engine<>;
template struct tidegate::detail::savepoints<>;
