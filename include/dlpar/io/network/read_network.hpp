// Reads the JSON of docs/network-files.md.
#pragma once

#include <filesystem>
#include <string>

#include <dlpar/core/compiled.hpp>
#include <dlpar/graph/graph.hpp>

namespace dlpar::detail {

struct NamedGraph {
  std::string name;
  Graph graph;  ///< It has no stages.
};

DLPAR_INLINE NamedGraph read_model_graph(const std::filesystem::path& path);

/// From a JSON file or, if it is named like one, from a model's.
DLPAR_INLINE NamedGraph read_graph(const std::filesystem::path& path);

}  // namespace dlpar::detail

#ifndef DLPAR_COMPILED
#include <dlpar/io/network/read_network_impl.hpp>
#endif
