// A file system and a copier for Amazon S3 and stores like it. Link tidegate::s3.
#pragma once

#include <tidegate/adapters/s3/copier.hpp>
#include <tidegate/adapters/s3/file_system.hpp>
#include <tidegate/adapters/s3/options.hpp>
