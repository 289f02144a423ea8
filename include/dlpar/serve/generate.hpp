// Continues a text, a token at a time. Attention keeps its keys and values, and a recurrent layer
// its state, so each token goes through the network once.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include <dlpar/data/token.hpp>
#include <dlpar/serve/model.hpp>

namespace dlpar {

struct GenerateOptions {
  Index tokens = 100;      ///< The most new ones.
  double temperature = 1;  ///< 0 always takes the likeliest.
  Index top_k = 0;         ///< If positive, only so many of the likeliest are drawn from.
  double top_p = 1;        ///< And of those, only the fewest that together have this probability.
  std::uint64_t seed = 0;
  std::vector<Token> stop = {};              ///< Any of these is the last.
  std::function<void(Token)> on_token = {};  ///< Hears of each as it is made.
};

namespace detail {
DLPAR_INLINE std::vector<Token> generate(const ModelCore& model, std::span<const Token> prompt,
                                         const GenerateOptions& options);
}  // namespace detail

/// Returns the new tokens. When the network's input is full, it goes on from the later half.
template <Backend B>
std::vector<Token> generate(const Model<B>& model, std::span<const Token> prompt,
                            const GenerateOptions& options = {}) {
  return detail::generate(model.core(), prompt, options);
}

}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/serve/generate_impl.hpp>
#endif
