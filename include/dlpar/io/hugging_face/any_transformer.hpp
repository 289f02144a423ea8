#pragma once

#include <variant>

#include <dlpar/nn/models/transformers.hpp>

namespace dlpar::detail {

/// A block that is chosen at run time.
struct AnyTransformer {
  std::variant<models::Gpt2, models::Llama, models::Vit> model;

  template <class W>
  Node wire(const W& w, const Node& input) const {
    return std::visit([&](const auto& own) { return own.wire(w, input); }, model);
  }
};

}  // namespace dlpar::detail
