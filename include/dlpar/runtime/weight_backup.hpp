#pragma once

#include <utility>
#include <vector>

#include <dlpar/runtime/parameter_store.hpp>

namespace dlpar::detail {

/// Copies a rank's shards of some parameters, and puts them back at its end. It needs no other
/// rank for that, so it works after a failure too.
class WeightBackup {
 public:
  WeightBackup(AnyBackend& backend, const ParameterStore& store, FunctionRef<bool(Index)> is_wanted)
      : backend_(backend) {
    for (Index p = 0; p < store.size(); ++p) {
      if (!is_wanted(p) || store.is_tied(p)) continue;
      copies_.emplace_back(store.array(p), backend.allocate(store.array(p).count, store.scalar()));
      backend.copy(copies_.back().second.buffer, store.array(p));
    }
  }

  WeightBackup(const WeightBackup&) = delete;
  WeightBackup& operator=(const WeightBackup&) = delete;

  ~WeightBackup() {
    try {
      for (const auto& [weights, copy] : copies_) backend_.copy(weights, copy.buffer);
      if (!copies_.empty()) backend_.drain();
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch)
      // A device that has failed says so again at its next use.
    }
  }

 private:
  AnyBackend& backend_;
  std::vector<std::pair<Buffer, Memory>> copies_;
};

}  // namespace dlpar::detail
