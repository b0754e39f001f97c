// The subcommands. Each prints its result, and throws if it fails.
#pragma once

#include "options.hpp"

namespace dunnock::cli {

void run(const Options& options);
void bench(const Options& options);
void profile(const Options& options);
void tune(const Options& options);
void inspect(const Options& options);
void check(const Options& options);
void list_devices(const Options& options);

}  // namespace dunnock::cli
