// Copies to, from and within S3 by running the s5cmd program. Needs nlohmann-json and Linux 5.3.
#pragma once

#include <tidegate/adapters/s5cmd/copier.hpp>
#include <tidegate/adapters/s5cmd/options.hpp>
#include <tidegate/files.hpp>
