// Apache Kafka: an ordered consumer, the ends of a flow, and one job on many processes.
// Link tidegate::kafka.
#pragma once

#include <tidegate/adapters/kafka/consumer.hpp>
#include <tidegate/adapters/kafka/ends.hpp>
#include <tidegate/adapters/kafka/job.hpp>
