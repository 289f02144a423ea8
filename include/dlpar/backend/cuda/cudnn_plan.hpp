// One pass of a convolution, and the engine of cuDNN that runs it: the first that its heuristics
// name among the deterministic ones. Nothing is timed, so a run repeats bit for bit.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include <dlpar/backend/cuda/conv_algorithm.hpp>
#include <dlpar/backend/cuda/cudnn_descriptor.hpp>
#include <dlpar/backend/cuda/shared_state.hpp>

namespace dlpar::detail::gpu {

class CudnnPlan {
 public:
  CudnnPlan(cudnnHandle_t handle, const ConvProblem& problem, ConvPass pass, Index samples,
            cudnnDataType_t type, bool tf32)
      : handle_(handle),
        operation_(names_of(pass).operation),
        forbids_tensor_cores_(type == CUDNN_DATA_FLOAT && !tf32) {
    describe(x_, 0, type, samples, problem.in_channels, problem.image);
    describe(w_, 1, type, problem.out_channels, problem.in_channels / problem.groups,
             problem.window.kernel);
    describe(y_, 2, type, samples, problem.out_channels, problem.output());
    describe(problem.window, type == CUDNN_DATA_DOUBLE ? type : CUDNN_DATA_FLOAT);
    if (!make_graph(pass, type == CUDNN_DATA_DOUBLE)) return;
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      if (choose(mode)) return;
    }
  }

  /// None if no engine will do.
  std::optional<Index> work_bytes() const { return work_bytes_; }
  Index engine() const { return engine_; }

  Descriptor bind(const ConvOperands& operands) const {
    Descriptor addresses(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    const std::array pointers{operands.x, operands.w, operands.y};
    addresses.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {0, 1, 2});
    addresses.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                  static_cast<const void*>(pointers.data()), 3);
    addresses.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
                  static_cast<const void*>(&operands.work));
    addresses.finalise();
    return addresses;
  }
  void run(const Descriptor& addresses) const {
    check(cudnnBackendExecute(handle_, plan_.handle(), addresses.handle()));
  }

 private:
  /// Each pass has its own for the same things.
  struct Names {
    cudnnBackendDescriptorType_t operation;
    Descriptor::Name x, w, y, window, alpha, beta;
  };

  static Names names_of(ConvPass pass) {
#define DLPAR_NAMES(operation, kind, x, w, y)                     \
  Names {                                                         \
    CUDNN_BACKEND_OPERATION_CONVOLUTION_##operation##_DESCRIPTOR, \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##x,            \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##w,            \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##y,            \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_CONV_DESC,      \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_ALPHA,          \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_BETA            \
  }
    if (pass == ConvPass::forward) return DLPAR_NAMES(FORWARD, FORWARD, X, W, Y);
    if (pass == ConvPass::weight_gradient)
      return DLPAR_NAMES(BACKWARD_FILTER, BWD_FILTER, X, DW, DY);
    return DLPAR_NAMES(BACKWARD_DATA, BWD_DATA, DX, W, DY);
#undef DLPAR_NAMES
  }

  /// cuDNN finds the groups from the channels of the weight.
  static void describe(const Descriptor& tensor, Index id, cudnnDataType_t type, Index count,
                       Index channels, Size2 size) {
    tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &type);
    tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, {count, channels, size.height, size.width});
    tensor.set(CUDNN_ATTR_TENSOR_STRIDES,
               {size.area() * channels, 1, size.width * channels, channels});
    tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id});
    tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16});
    tensor.finalise();
  }

  void describe(const Window& window, cudnnDataType_t arithmetic) const {
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    window_.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &arithmetic);
    window_.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, &mode);
    window_.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2});
    window_.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {window.padding.height, window.padding.width});
    window_.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS,
                {window.padding.height, window.padding.width});
    window_.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {window.dilation.height, window.dilation.width});
    window_.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {window.stride.height, window.stride.width});
    window_.finalise();
  }

  bool make_graph(ConvPass pass, bool is_double) const {
    const Names names = names_of(pass);
    const auto set_factor = [&](Descriptor::Name name, float factor) {
      const double wide = factor;
      is_double ? operation_.set(name, CUDNN_TYPE_DOUBLE, &wide)
                : operation_.set(name, CUDNN_TYPE_FLOAT, &factor);
    };
    operation_.set(names.x, x_);
    operation_.set(names.w, w_);
    operation_.set(names.y, y_);
    operation_.set(names.window, window_);
    set_factor(names.alpha, 1);
    set_factor(names.beta, pass == ConvPass::added_input_gradient ? 1 : 0);
    if (!operation_.try_to_finalise()) return false;
    graph_.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation_);
    // Early releases of cuDNN 9 need the handle here and in the plan, and later ones allow it.
    graph_.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE,
               static_cast<const void*>(&handle_));
    return graph_.try_to_finalise();
  }

  bool choose(cudnnBackendHeurMode_t mode) {
    const Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &mode);
    if (!heuristics.try_to_finalise()) return false;
    std::vector<Descriptor> ranked;
    const Index most =
        heuristics.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, nullptr, 0);
    while (std::ssize(ranked) < most) ranked.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    const Index found = most == 0 ? 0 : heuristics.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, ranked);
    return std::any_of(ranked.begin(), ranked.begin() + std::min(found, most),
                       [&](Descriptor& settings) { return try_engine(settings); });
  }

  bool try_engine(Descriptor& settings) {
    const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    settings.get(CUDNN_ATTR_ENGINECFG_ENGINE, {&engine, 1});
    std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
    const Index count = engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                   notes.data(), std::ssize(notes));
    for (const cudnnBackendNumericalNote_t note :
         std::span(notes).first(std::min(count, std::ssize(notes)))) {
      // On `float`, tensor cores mean TF32.
      if (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ||
          note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
          note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
          (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && forbids_tensor_cores_))
        return false;
    }
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE,
             static_cast<const void*>(&handle_));
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, settings);
    const Turn turn(Turn::allocating);  // It loads the engine's kernels.
    if (!plan.try_to_finalise()) return false;
    const Index bytes = plan.number(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
    if (bytes > ConvAlgorithm::most_work_bytes) return false;
    engine_ = engine.number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    work_bytes_ = bytes;
    settings_ = std::move(settings);
    plan_ = std::move(plan);
    return true;
  }

  cudnnHandle_t handle_;
  Descriptor x_{CUDNN_BACKEND_TENSOR_DESCRIPTOR};
  Descriptor w_{CUDNN_BACKEND_TENSOR_DESCRIPTOR};
  Descriptor y_{CUDNN_BACKEND_TENSOR_DESCRIPTOR};
  Descriptor window_{CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR};
  Descriptor operation_;
  Descriptor graph_{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
  Descriptor settings_{CUDNN_BACKEND_ENGINECFG_DESCRIPTOR};
  Descriptor plan_{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  bool forbids_tensor_cores_;
  std::optional<Index> work_bytes_;
  Index engine_ = -1;
};

}  // namespace dlpar::detail::gpu
