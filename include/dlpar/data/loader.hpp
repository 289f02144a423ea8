// Reads a worker's samples into its back end's memory. One thread cannot copy large images as fast
// as a GPU trains on them, so several share the work, and each part is sent while the next is read.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include <dlpar/core/cores.hpp>
#include <dlpar/core/team.hpp>
#include <dlpar/core/watchdog.hpp>
#include <dlpar/data/read_ahead.hpp>
#include <dlpar/train/worker.hpp>

namespace dlpar::detail {

template <Backend B>
class Loader {
  using T = typename B::Scalar;

 public:
  using Read = FunctionRef<void(Index, std::span<T>)>;

  /// For samples of `width` elements.
  Loader(Worker<B>& worker, Index width)
      : backend_(worker.backend()),
        width_(width),
        readers_(worker.options.readers.value_or(share_of_cores(worker.peers.world))),
        threads_(worker.options.readers || backend_.stream() != nullptr ? readers_ : 1) {
    if (readers_ < 1) throw Error(text("readers must be positive, not ", readers_));
  }

  int readers() const { return readers_; }

  void load(Index samples, Values<B> to, Read read) {
    const Index length = even_length(samples, std::max<Index>(part_elements / width_, threads_));
    for (Index first = 0; first < samples; first += length) {
      const Index count = piece(first, length, samples).size();
      backend_.feed(to.subspan(first * width_, count * width_), [&](std::span<T> host) {
        share(count, [&](Range own, int) {
          for (Index i = own.begin; i < own.end; ++i) {
            read(first + i, host.subspan(i * width_, width_));
            note_progress();
          }
        });
      });
    }
  }

 private:
  static constexpr Index part_elements = Index{2} << 20;
  static constexpr Index least_shared_elements = Index{1} << 18;

  static int share_of_cores(const Group& world) {
    return std::clamp(available_cores() * world.processes() / world.size(), 1, 8);
  }

  void share(Index samples, Team::Task task) {
    if (samples * width_ < least_shared_elements) return task({0, samples}, 0);
    if (!team_) team_.emplace(threads_, dataset_readers);
    team_->split(samples, task);
  }

  B& backend_;
  Index width_;
  int readers_;
  int threads_;
  std::optional<Team> team_;
};

}  // namespace dlpar::detail
