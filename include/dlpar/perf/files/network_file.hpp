#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include <dlpar/io/network/read_network.hpp>
#include <dlpar/perf/network.hpp>

namespace dlpar::io {

struct NamedNetwork {
  std::string name;  ///< The file's own, unless it gives another.
  perf::Network network;
};

/// From a JSON file, or from a model's `.safetensors` file.
inline NamedNetwork read_network(const std::filesystem::path& path) {
  detail::NamedGraph read = detail::read_graph(path);
  return {std::move(read.name), perf::Network(std::move(read.graph))};
}

}  // namespace dlpar::io
