#pragma once

#include <optional>

#include <dlpar/io/checkpoint/completed_info.hpp>
#include <dlpar/io/checkpoint/weight_files.hpp>
#include <dlpar/io/onnx/exporter.hpp>
#include <dlpar/io/onnx/onnx.hpp>

namespace dlpar::detail {

/// Puts the path before any error.
inline void for_onnx_file(const std::filesystem::path& path, FunctionRef<void()> work) {
  try {
    work();
  } catch (const FileError&) {
    throw;
  } catch (const Error& error) {
    reject_file(path, error.what());
  }
}

DLPAR_INLINE void save_onnx(const TrainerCore& trainer, const std::filesystem::path& path,
                            const ModelInfo& info) {
  const Graph& graph = trainer.graph();
  const auto on_writer = [&](FunctionRef<void()> work) {
    work_patiently<FileError>(trainer.group(), [&] {
      if (trainer.group().rank() == 0) for_onnx_file(path, work);
    });
  };
  const auto never = [](Index /*layer*/) { return false; };
  ModelInfo whole;
  std::optional<onnx::Exporter> exporter;
  on_writer([&] {
    require_no_checkpoint(path);
    whole = completed(path, info, trainer.names(), graph.output_shape());
    exporter.emplace(graph, whole, never);
  });
  for (Index p = 0; p < std::ssize(graph.parameters()); ++p) {
    const Graph::Parameter& parameter = graph.parameters()[p];
    if (parameter.owner) continue;
    const HostValues host(parameter.spec.shape.elements(), trainer.worker().store().scalar());
    AnyParameters(trainer.worker()).gather(parameter.name, {}, {}, [&](const Shape& /*shape*/) {
      return host.values;
    });
    on_writer([&] { exporter->add_weights(p, host.values); });
  }
  on_writer([&] { exporter->save(path); });
}

DLPAR_INLINE void save_onnx(const ModelCore& model, const std::filesystem::path& path) {
  require_no_checkpoint(path);
  for_onnx_file(path, [&] {
    const auto is_folded = [&](Index layer) { return model.is_folded(layer); };
    onnx::Exporter exporter(model.graph(), model.info(), is_folded);
    const std::span<const Graph::Parameter> parameters = model.graph().parameters();
    for (Index p = 0; p < std::ssize(parameters); ++p) {
      if (exporter.needs(p)) exporter.add_weights(p, model.weights(parameters[p].name).values);
    }
    exporter.save(path);
  });
}

}  // namespace dlpar::detail
