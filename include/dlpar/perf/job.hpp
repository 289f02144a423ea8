#pragma once

#include <dlpar/core/error.hpp>
#include <dlpar/plan/options.hpp>

namespace dlpar::perf {

/// A training step, apart from its network and its plan.
struct Job {
  static constexpr int max_workers = 65'536;
  static constexpr Index max_batch = Index{1} << 24;

  Index batch = 128;  ///< Of all workers together.
  int workers = 1;    ///< In all processes, and with any that only serve.
  Index micro_batches = 1;
  CommunicationOptions communication = {};
  int optimizer_states = 1;  ///< 0 for plain SGD, 1 with momentum, 2 for AdamW.
  Index scalar_bytes = 4;
  MemoryOptions memory = {};
  bool offloaded = false;  ///< Whether the optimizer is.
  bool reproducible = false;
};

}  // namespace dlpar::perf

namespace dlpar::detail {

inline void validate(const perf::Job& job) {
  require_count("the workers", job.workers, 1, perf::Job::max_workers);
  require_count("the batch", job.batch, 1, perf::Job::max_batch);
  require_count("micro_batches", job.micro_batches, 1, 65'536);
  require_count("optimizer_states", job.optimizer_states, 0, 16);
  require_count("scalar_bytes", job.scalar_bytes, 1, 16);
  if (job.memory.budget_bytes.value_or(1) < 1) throw Error("budget_bytes must be positive");
  if (job.communication.bucket_bytes < 0) throw Error("bucket_bytes must not be negative");
}

}  // namespace dlpar::detail
