// A network without its types. Templates end here; all that follows is compiled once.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <dlpar/nn/sequential.hpp>
#include <dlpar/nn/stage.hpp>
#include <dlpar/train/layer_info.hpp>

namespace dlpar::detail {

template <Backend B>
class LayerList {
 public:
  struct Behaviour {
    std::function<std::unique_ptr<Stage<B>>(const StageSetup<B>&)> make_stage;
    /// For fusion: a layer may add itself to the epilogue of an earlier one that absorbs it.
    std::function<bool(Epilogue&)> join;
    bool (*absorbs)(const Epilogue&) = nullptr;
  };

  explicit LayerList(const Shape& input) : input_(input), output_{-1, input} {}

  template <Part... Parts>
  explicit LayerList(const Sequential<Parts...>& network) : LayerList(network.input_shape()) {
    add(PartName{}, network);
  }

  /// Under the next number.
  template <Part P>
  void add(const P& part) {
    add(numbered_++, part);
  }

  template <Part P>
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
  const Behaviour& behaviour(std::size_t layer) const { return behaviours_[layer]; }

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
    const Shape& input = site.input.shape;
    append_layer(info_,
                 {L::name, divisibility_of<L>(), input, site.output, parameters_of(layer, input),
                  site.path.spelt(), site.input.layer, site.other, integer_inputs_of(layer)});
    Behaviour& added = behaviours_.emplace_back();
    added.make_stage = [layer](const StageSetup<B>& setup) { return layer.make_stage(setup); };
    if constexpr (requires(Epilogue epilogue) { layer.join(epilogue); }) {
      added.join = [layer](Epilogue& epilogue) { return layer.join(epilogue); };
    }
    if constexpr (requires { L::absorbs(Epilogue{}); }) added.absorbs = &L::absorbs;
  }

  Shape input_;
  Node output_;
  Index numbered_ = 0;
  std::vector<LayerInfo> info_;
  std::vector<Behaviour> behaviours_;
};

}  // namespace dlpar::detail
