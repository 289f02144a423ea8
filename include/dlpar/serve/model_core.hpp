// A model without its back end's type. Its weights never change and are held once; each caller that
// is at work borrows an executor of its own, which is kept for the next.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include <dlpar/data/any_dataset.hpp>
#include <dlpar/graph/graph.hpp>
#include <dlpar/runtime/parameters.hpp>
#include <dlpar/serve/model_info.hpp>
#include <dlpar/tensor/host_values.hpp>
#include <dlpar/train/options.hpp>

namespace dlpar::detail {

class ParameterStore;
class TrainerCore;

using BackendMaker = std::function<std::unique_ptr<AnyBackend>()>;

class ModelCore {
 public:
  /// `fill` sets the weights.
  ModelCore(Graph graph, ModelInfo info, BackendMaker make_backend,
            FunctionRef<void(ParameterStore&)> fill);

  const ModelInfo& info() const;
  const Graph& graph() const;
  const TableTransform& transform_for_tables() const;
  /// As they are after folding, in PyTorch's order.
  HostValues weights(std::string_view name) const;
  /// Whether that `BatchNorm` is inside the weights of the layer before, whose bias is then its
  /// own.
  bool is_folded(Index layer) const;
  void predict(const AnyDataset& given, const InferenceOptions& options, MakeRoom make_room) const;

  /// Shows the network some tokens of one sample, from a position on, and gives the outputs of the
  /// last. The layers remember the tokens before that position.
  using Continue =
      FunctionRef<void(Index position, std::span<const Index> tokens, std::span<double> outputs)>;
  void with_one_sample(FunctionRef<void(Continue)> use) const;

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
};

/// Collective.
DLPAR_INLINE ModelCore copy_model(const TrainerCore& trainer, const Graph& graph,
                                  const BackendMaker& make_backend);

}  // namespace dlpar::detail

#ifndef DLPAR_COMPILED
#include <dlpar/serve/model_core_impl.hpp>
#endif
