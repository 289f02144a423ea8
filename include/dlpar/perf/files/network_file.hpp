// A network as a JSON file, for the performance model:
//
//   {"input": [1, 28, 28], "layers": [{"type": "Conv2d", "channels": 32, "kernel": 3}, ...]}
#pragma once

#include <filesystem>
#include <string>

#include <dlpar/core/compiled.hpp>
#include <dlpar/perf/network.hpp>

namespace dlpar::io {

struct NamedNetwork {
  std::string name;  ///< The file's own, unless it gives another.
  perf::Network network;
};

DLPAR_INLINE NamedNetwork read_network(const std::filesystem::path& path);

}  // namespace dlpar::io

#ifndef DLPAR_COMPILED
#include <dlpar/perf/files/network_file_impl.hpp>
#endif
