#pragma once

#include <memory>

#include <dlpar/core/compiled.hpp>
#include <dlpar/core/function_ref.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar::detail {

/// The threads of one worker. Kernels give each thread its own outputs and never split a sum, so
/// results do not depend on the size of the team.
class Team {
 public:
  using Task = FunctionRef<void(Range items, int thread)>;

  /// `name` is for the message, should one of them get stuck.
  explicit Team(int size, const char* name = "a worker's own threads");
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  int size() const { return size_; }

  /// Deals [0, count) to the threads and waits for them. Inside a task it runs on the spot.
  void split(Index count, Task task);

 private:
  class Threads;

  std::unique_ptr<Threads> threads_;  // unless the caller's is the only one
  int size_;
};

}  // namespace dlpar::detail

#ifndef DLPAR_COMPILED
#include <dlpar/core/team_impl.hpp>
#endif
