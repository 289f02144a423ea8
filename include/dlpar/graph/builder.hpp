// A network without its types. Templates end here; all that follows is compiled once.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <dlpar/graph/layer_info.hpp>
#include <dlpar/graph/stage.hpp>
#include <dlpar/nn/blocks/sequential.hpp>

namespace dlpar::detail {

template <Backend B>
class LayerList {
 public:
  explicit LayerList(const Shape& input) : input_(input), output_{-1, input} {}

  template <LayerOrBlock... Parts>
  explicit LayerList(const Sequential<Parts...>& network) : LayerList(network.input_shape()) {
    add(PartName{}, network);
  }

  /// Under the next number.
  template <LayerOrBlock P>
  void add(const P& part) {
    add(numbered_++, part);
  }

  template <LayerOrBlock P>
  void add(const PartName& label, const P& part) {
    Adder adder{*this};
    Index count = std::ssize(info_);
    const Path root;
    output_ = Wiring<Adder>(adder, count, root).add(label, part, output_);
    check_connections(info_, output_.layer);
  }

  const Shape& input_shape() const { return input_; }
  const Shape& output_shape() const { return output_.shape; }
  std::span<const LayerInfo> info() const { return info_; }
  std::span<LayerInfo> info() { return info_; }
  std::unique_ptr<Stage<B>> make_stage(Index layer, const StageSetup<B>& setup) const {
    return makers_[layer](setup);
  }

 private:
  struct Adder {
    LayerList& list;
    template <Layer L>
    void operator()(const L& layer, const Site& site) const {
      list.add_layer(layer, site);
    }
  };

  template <Layer L>
  void add_layer(const L& layer, const Site& site) {
    append_layer(info_, info_of(layer, site));
    makers_.emplace_back([layer](const StageSetup<B>& setup) { return layer.make_stage(setup); });
  }

  Shape input_;
  Node output_;
  Index numbered_ = 0;
  std::vector<LayerInfo> info_;
  std::vector<std::function<std::unique_ptr<Stage<B>>(const StageSetup<B>&)>> makers_;
};

}  // namespace dlpar::detail
