// Inception v3 (Szegedy et al., 2015), without its auxiliary classifier.
#pragma once

#include <initializer_list>

#include <dlpar/nn/blocks/sequential.hpp>
#include <dlpar/nn/layers/batch_norm.hpp>
#include <dlpar/nn/layers/conv2d.hpp>
#include <dlpar/nn/layers/dropout.hpp>
#include <dlpar/nn/layers/global_avg_pool.hpp>
#include <dlpar/nn/layers/linear.hpp>
#include <dlpar/nn/layers/pooling.hpp>

namespace dlpar::detail {

/// Adds the modules of Inception v3, and numbers their layers.
template <class W>
class InceptionBuilder {
 public:
  constexpr explicit InceptionBuilder(const W& wiring) : wiring_(wiring) {}

  constexpr Node network(Node x, Index classes) {
    x = add(halve, chain(x, {valid(32, 2), valid(32, 1), same(64, 3)}));
    x = add(halve, chain(x, {same(80, 1), valid(192, 1)}));
    x = on_35(on_35(on_35(x, 32), 64), 64);
    x = joined({chain(x, {valid(384, 2)}), chain(x, {same(64, 1), same(96, 3), valid(96, 2)}),
                add(halve, x)});
    x = on_17(on_17(on_17(on_17(x, 128), 160), 160), 192);
    x = joined({chain(x, {same(192, 1), valid(320, 2)}),
                chain(x, {same(192, 1), same(192, wide), same(192, tall), valid(192, 2)}),
                add(halve, x)});
    return add(Linear{classes}, add(Dropout{}, add(GlobalAvgPool{}, on_8(on_8(x)))));
  }

 private:
  static constexpr MaxPool2d halve{3, 2};
  static constexpr Size2 wide{1, 7};
  static constexpr Size2 tall{7, 1};

  static constexpr Conv2d same(Index channels, Size2 kernel) {
    return {channels, kernel, 1, {kernel.height / 2, kernel.width / 2}, 1, 1, false};
  }
  static constexpr Conv2d valid(Index channels, Index stride) {
    return {channels, 3, stride, 0, 1, 1, false};
  }

  // The modules, by the side of their maps.

  constexpr Node on_35(const Node& x, Index pooled_channels) {
    return joined({chain(x, {same(64, 1)}), chain(x, {same(48, 1), same(64, 5)}),
                   chain(x, {same(64, 1), same(96, 3), same(96, 3)}), pooled(x, pooled_channels)});
  }

  constexpr Node on_17(const Node& x, Index inner) {
    return joined({chain(x, {same(192, 1)}),
                   chain(x, {same(inner, 1), same(inner, wide), same(192, tall)}),
                   chain(x, {same(inner, 1), same(inner, tall), same(inner, wide),
                             same(inner, tall), same(192, wide)}),
                   pooled(x, 192)});
  }

  constexpr Node on_8(const Node& x) {
    return joined({chain(x, {same(320, 1)}), forked(chain(x, {same(384, 1)})),
                   forked(chain(x, {same(448, 1), same(384, 3)})), pooled(x, 192)});
  }

  constexpr Node forked(const Node& x) {
    return joined({chain(x, {same(384, {1, 3})}), chain(x, {same(384, {3, 1})})});
  }

  constexpr Node pooled(const Node& x, Index channels) {
    return chain(add(AvgPool2d{3, 1, 1}, x), {same(channels, 1)});
  }

  constexpr Node chain(Node x, std::initializer_list<Conv2d> convolutions) {
    for (const Conv2d& convolution : convolutions)
      x = add(ReLU{}, add(BatchNorm{.eps = 1e-3}, add(convolution, x)));
    return x;
  }

  constexpr Node joined(std::initializer_list<Node> branches) const {
    Node all = *branches.begin();
    for (const Node* next = branches.begin() + 1; next != branches.end(); ++next)
      all = wiring_.concatenate(all, *next);
    return all;
  }

  template <Layer L>
  constexpr Node add(const L& layer, const Node& x) {
    return wiring_.add(numbered_++, layer, x);
  }

  const W& wiring_;
  Index numbered_ = 0;
};

}  // namespace dlpar::detail

namespace dlpar::models {

/// For photos of 299 x 299 pixels, or any from 75 x 75.
struct InceptionV3 {
  Index classes = 1000;

  template <class W>
  constexpr Node wire(const W& wiring, const Node& input) const {
    return dlpar::detail::InceptionBuilder<W>(wiring).network(input, classes);
  }
};

}  // namespace dlpar::models
