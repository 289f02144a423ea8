// cuDNN's graph API, with heuristics that name every kind of engine that will not do before those
// that will.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <optional>

#include "cudnn_descriptor.hpp"

using namespace stand_in;

// NOLINTBEGIN(readability-identifier-naming)

struct cudnnContext {
  int device = current_device();
  cudaStream_t stream = nullptr;
};

namespace {

struct Engine {
  std::optional<cudnnBackendNumericalNote_t> note = std::nullopt;
  std::int64_t work_bytes = 1000;
  bool is_supported = true;
};

// The last is named only by the fallback.
constexpr std::array engines{Engine{CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC},
                             Engine{CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS},
                             Engine{CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION},
                             Engine{.work_bytes = std::int64_t{1} << 40},
                             Engine{.is_supported = false},
                             Engine{CUDNN_NUMERICAL_NOTE_TENSOR_CORE},
                             Engine{}};
constexpr int on_tensor_cores = 5;

#define DLPAR_REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

bool needs_device(cudnnBackendDescriptorType_t kind) {
  return kind == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR ||
         kind == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR || kind == CUDNN_BACKEND_ENGINE_DESCRIPTOR ||
         kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
}

Descriptor& own(cudnnBackendDescriptor_t descriptor) {
  return *static_cast<Descriptor*>(descriptor);
}

std::size_t size_of(cudnnBackendAttributeType_t type) {
  constexpr std::array long_ones{CUDNN_TYPE_HANDLE, CUDNN_TYPE_INT64, CUDNN_TYPE_DOUBLE,
                                 CUDNN_TYPE_VOID_PTR, CUDNN_TYPE_BACKEND_DESCRIPTOR};
  return std::ranges::count(long_ones, type) > 0 ? 8 : 4;
}

/// As in cuDNN, without any room it tells only how many there may be.
std::int64_t rank(const Descriptor& heuristics, std::int64_t room,
                  cudnnBackendDescriptor_t* ranked) {
  const Descriptor& operation =
      heuristics.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH).part(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const int pass = operation.kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR ? 0
                   : operation.kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR
                       ? 1
                       : 2;
  if (room == 0) return std::ssize(engines);
  count(&Counts::searches);
  const bool is_fallback = heuristics.one<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE) ==
                           CUDNN_HEUR_MODE_FALLBACK;
  const int found =
      !settings().cudnn_has_engines.at(pass) ? 1 : std::ssize(engines) - (is_fallback ? 0 : 1);
  for (int i = 0; i < found && i < room; ++i) {
    own(ranked[i]).operation = &operation;
    own(ranked[i]).engine = i;
    own(ranked[i]).is_final = true;
  }
  return std::min<std::int64_t>(found, room);
}

}  // namespace

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  require_no_half_launched();
  *handle = new cudnnContext;
  count(&Counts::allocations);
  count(&Counts::alive);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  require_no_half_launched();
  delete handle;
  count(&Counts::alive, -1);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind,
                                           cudnnBackendDescriptor_t* descriptor) {
  static const auto real = DLPAR_REAL(cudnnBackendCreateDescriptor);
  *descriptor = new Descriptor{kind};
  count(&Counts::alive);
  return needs_device(kind) ? CUDNN_STATUS_SUCCESS : real(kind, &own(*descriptor).real);
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  static const auto real = DLPAR_REAL(cudnnBackendDestroyDescriptor);
  if (own(descriptor).real != nullptr) real(own(descriptor).real);
  delete &own(descriptor);
  count(&Counts::alive, -1);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t elements,
                                       const void* values) {
  static const auto real = DLPAR_REAL(cudnnBackendSetAttribute);
  Descriptor& self = own(descriptor);
  require(!self.is_final, "a change to a descriptor that is final");
  const auto* const bytes = static_cast<const char*>(values);
  self.attributes[name].assign(bytes, bytes + elements * size_of(type));
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    require(elements == 1 && self.part(name).is_final, "a part of a descriptor that is not final");
    values = static_cast<const void*>(&self.part(name).real);
  }
  return self.real == nullptr || type == CUDNN_TYPE_HANDLE
             ? CUDNN_STATUS_SUCCESS
             : real(self.real, name, type, elements, values);
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  static const auto real = DLPAR_REAL(cudnnBackendFinalize);
  Descriptor& self = own(descriptor);
  self.is_final = true;
  if (self.real != nullptr)
    require(real(self.real) == CUDNN_STATUS_SUCCESS, "what cuDNN itself refuses");
  if (self.kind != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) return CUDNN_STATUS_SUCCESS;
  require_no_half_launched();
  self.operation = self.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).operation;
  self.engine = self.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine;
  self.is_final = engines.at(self.engine).is_supported;
  return self.is_final ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t /*type*/, int64_t room,
                                       int64_t* elements, void* values) {
  const Descriptor& self = own(descriptor);
  require(self.is_final, "a question to a descriptor that is not final");
  *elements = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    *elements = rank(self, room, static_cast<cudnnBackendDescriptor_t*>(values));
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    own(*static_cast<cudnnBackendDescriptor_t*>(values)) = self;
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    const auto& note = engines.at(self.engine).note;
    *elements = note ? 1 : 0;
    if (note) *static_cast<cudnnBackendNumericalNote_t*>(values) = *note;
  } else if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX) {
    *static_cast<std::int64_t*>(values) = self.engine;
  } else {
    require(name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, "an unknown attribute");
    *static_cast<std::int64_t*>(values) = engines.at(self.engine).work_bytes;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t addresses) {
  const int engine = own(plan).engine;
  require(handle->device == current_device(), "cuDNN on another device");
  require(own(plan).is_final && own(addresses).is_final && engine >= on_tensor_cores,
          "an engine that will not do");
  void* const work = own(addresses).one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  const std::size_t bytes = engines.at(engine).work_bytes;
  require_memory(handle->stream, work, bytes);
  require(reinterpret_cast<std::uintptr_t>(work) % 256 == 0, "a workspace that is not aligned");
  launch(handle->stream, [=] { std::memset(work, 0xFF, bytes); }, Work::other);
  convolve(handle->stream, *own(plan).operation, own(addresses), engine == on_tensor_cores);
  return CUDNN_STATUS_SUCCESS;
}

// NOLINTEND(readability-identifier-naming)
