// A trainer's weights as a safetensors file that PyTorch's `load_state_dict` takes, and back.
// The file does not depend on the plan. Both directions go a few megabytes at a time.
#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/io/safetensors.hpp>
#include <dlpar/train/trainer.hpp>

namespace dlpar {
namespace detail {

inline void for_each_row_chunk(const Shape& shape, Range rows, FunctionRef<void(Range)> task) {
  constexpr Index chunk_elements = Index{1} << 20;
  const Index row_size = std::max<Index>(shape.without_first().elements(), 1);
  const Index chunk = std::max<Index>(chunk_elements / row_size, 1);
  for (Index first = rows.begin; first < rows.end; first += chunk) {
    task(piece(first, chunk, rows.end));
  }
}

inline void require_same_tensors(const std::filesystem::path& path, const io::Safetensors& file,
                                 const std::vector<ParameterInfo>& parameters) {
  for (const ParameterInfo& parameter : parameters) {
    const Shape& shape = file.real_entry(parameter.name).shape;
    if (shape != parameter.shape) {
      reject_file(path, parameter.name, " is ", shape, ", but the network's is ", parameter.shape);
    }
  }
  for (const auto& stored : file.entries()) {
    const auto matches = [&](const ParameterInfo& known) { return known.name == stored.first; };
    if (std::none_of(parameters.begin(), parameters.end(), matches)) {
      reject_file(path, "has a tensor ", stored.first, " that the network does not have");
    }
  }
}

}  // namespace detail

namespace io {

/// Collective; rank 0 writes. On failure every worker throws, and an old file is kept.
template <Backend B, class Target>
void save_weights(const Trainer<B, Target>& trainer, const std::filesystem::path& path) {
  using T = typename B::Scalar;
  const auto on_writer = [&](FunctionRef<void()> work) {
    detail::fail_together<FileError>(trainer.group(), [&] {
      if (trainer.group().rank() == 0) work();
    });
  };
  std::vector<std::pair<std::string, Shape>> tensors;
  for (const ParameterInfo& info : trainer.parameters().list()) {
    tensors.emplace_back(info.name, info.shape);
  }

  std::optional<detail::AtomicFile> file;
  on_writer([&] {
    const std::string preamble = detail::safetensors_preamble<T>(tensors);
    file.emplace(path).write(std::as_bytes(std::span(preamble)));
  });
  for (const auto& tensor : tensors) {
    detail::for_each_row_chunk(tensor.second, {0, tensor.second[0]}, [&](Range rows) {
      const Tensor<T> values = trainer.parameters().get(tensor.first, rows);
      on_writer([&] { file->write(std::as_bytes(std::span(values))); });
    });
  }
  on_writer([&] { file->commit(); });
}

/// Collective; each worker reads its own rows. The file must have exactly the network's
/// parameters, or every worker throws and nothing changes. The optimizer's state is kept.
template <Backend B, class Target>
void load_weights(Trainer<B, Target>& trainer, const std::filesystem::path& path) {
  const std::vector<ParameterInfo> parameters = trainer.parameters().list();
  trainer.parameters().settle();
  std::optional<Safetensors> file;
  detail::fail_together<FileError>(
      trainer.group(), [&] { detail::require_same_tensors(path, file.emplace(path), parameters); });
  detail::fail_together<FileError>(trainer.group(), [&] {
    for (const ParameterInfo& info : parameters) {
      detail::for_each_row_chunk(info.shape, info.local_rows, [&](Range rows) {
        const auto values = file->read<typename B::Scalar>(info.name, rows);
        trainer.parameters().set_rows(info.name, rows.begin, values.view());
      });
    }
  });
}

}  // namespace io
}  // namespace dlpar
