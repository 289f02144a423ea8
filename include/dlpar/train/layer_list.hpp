// A network without its types. Templates end here; all that follows is compiled once.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <dlpar/nn/sequential.hpp>
#include <dlpar/nn/stage.hpp>
#include <dlpar/train/arrangement.hpp>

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

  explicit LayerList(const Shape& input) : input_(input) {}

  template <Layer... Layers>
  explicit LayerList(const Sequential<Layers...>& network) : input_(network.input_shape()) {
    network.for_each_layer(Adder{*this});
  }

  template <Layer L>
  void add(const L& layer) {
    const Shape input = output_shape();
    info_.push_back({L::name, divisibility_of<L>(), input,
                     checked_output(info_.size(), layer, input), parameters_of(layer, input)});
    for (const ParameterSpec& spec : info_.back().parameters) {
      if (spec.shape.rank() == 0)
        throw ShapeError(text(L::name, "'s parameter ", spec.name, " needs a first axis"));
    }
    Behaviour& added = behaviours_.emplace_back();
    added.make_stage = [layer](const StageSetup<B>& setup) { return layer.make_stage(setup); };
    if constexpr (requires(Epilogue epilogue) { layer.join(epilogue); }) {
      added.join = [layer](Epilogue& epilogue) { return layer.join(epilogue); };
    }
    if constexpr (requires { L::absorbs(Epilogue{}); }) added.absorbs = &L::absorbs;
  }

  const Shape& input_shape() const { return input_; }
  const Shape& output_shape() const { return info_.empty() ? input_ : info_.back().output; }
  std::span<const LayerInfo> info() const { return info_; }
  const Behaviour& behaviour(std::size_t layer) const { return behaviours_[layer]; }

 private:
  struct Adder {
    LayerList& list;
    void operator()(const auto& layer, const Shape& /*input*/) const { list.add(layer); }
  };

  Shape input_;
  std::vector<LayerInfo> info_;
  std::vector<Behaviour> behaviours_;
};

}  // namespace dlpar::detail
