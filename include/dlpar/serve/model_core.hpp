// A model without its back end's type. Its weights never change and are held once; each caller that
// is at work borrows an executor of its own, which is kept for the next.
#pragma once

#include <functional>
#include <memory>

#include <dlpar/data/any_dataset.hpp>
#include <dlpar/graph/graph.hpp>
#include <dlpar/runtime/parameters.hpp>
#include <dlpar/serve/model_info.hpp>
#include <dlpar/train/options.hpp>

namespace dlpar::detail {

class ParameterStore;

using BackendMaker = std::function<std::unique_ptr<AnyBackend>()>;

class ModelCore {
 public:
  /// `fill` sets the weights.
  ModelCore(Graph graph, ModelInfo info, BackendMaker make_backend,
            FunctionRef<void(ParameterStore&)> fill);

  const ModelInfo& info() const;
  const Graph& graph() const;
  const TableTransform& transform_for_tables() const;
  void predict(const AnyDataset& given, const InferenceOptions& options, MakeRoom make_room) const;

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
};

}  // namespace dlpar::detail

#ifndef DLPAR_COMPILED
#include <dlpar/serve/model_core_impl.hpp>
#endif
