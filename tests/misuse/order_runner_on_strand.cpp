// A runner given a strand, with the policy for a mailbox.
// expect: tidegate::strand_policy<>, or for Asio's, tidegate::asio_strand_policy<>
#include <tidegate/executor.hpp>
#include <tidegate/order.hpp>

void misuse(tidegate::strand<>& home) { const tidegate::keyed_runner<int> runner{home}; }
