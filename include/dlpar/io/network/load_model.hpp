#pragma once

#include <filesystem>

#include <dlpar/io/checkpoint/model.hpp>
#include <dlpar/io/network/library_layers.hpp>
#include <dlpar/io/network/read_network.hpp>

namespace dlpar::io {

/// With the network that the file holds, if all its layers are the library's. `options` are those
/// of each caller's back end.
template <Backend B>
Model<B> load_model(const std::filesystem::path& path, const typename B::Options& options = {}) {
  return Model<B>(
      detail::load_model(detail::runnable_graph<B>(detail::read_model_graph(path).graph), path,
                         [options] { return detail::make_backend<B>(options, 0); }, {}));
}

}  // namespace dlpar::io
