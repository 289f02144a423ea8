// The language models that language_models.py has too. None has dropout.
#pragma once

#include <dlpar/sequences.hpp>

namespace networks {

using namespace dlpar;

// clang-format off
inline constexpr auto gpt2 = Sequential{Input{256}, models::Gpt2{.positions = 256, .dropout = 0}};

inline constexpr auto char_gpt = Sequential{Input{128},
    models::Gpt2{.vocabulary = 96, .positions = 128, .width = 128, .layers = 4, .heads = 4, .dropout = 0}};

inline constexpr auto char_lstm = Sequential{Input{128},
    Embedding{96, 256}, Lstm{.features = 256, .layers = 2}, Linear{96}};
// clang-format on

}  // namespace networks
