// Reads a worker's samples into its back end's memory. One thread cannot copy large images as fast
// as a GPU trains on them, so several share the work, and each part is sent while the next is read.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include <dlpar/backend/any_backend.hpp>
#include <dlpar/core/cores.hpp>
#include <dlpar/core/field.hpp>
#include <dlpar/core/number_text.hpp>
#include <dlpar/core/team.hpp>
#include <dlpar/core/watchdog.hpp>
#include <dlpar/data/read_ahead.hpp>

namespace dlpar::detail {

class Loader {
 public:
  /// For samples of `width` elements. It borrows `integers`.
  /// `readers` are by default this worker's share of the cores.
  Loader(AnyBackend& backend, Index width, std::span<const IntegerRun> integers,
         std::optional<int> readers = {}, int workers_in_process = 1)
      : backend_(backend),
        width_(width),
        integers_(integers),
        readers_(readers.value_or(std::clamp(available_cores() / workers_in_process, 1, 8))),
        threads_(readers || backend_.stream() != nullptr ? readers_ : 1) {
    if (readers_ < 1) throw Error(text("readers must be positive, not ", readers_));
  }

  int readers() const { return readers_; }

  /// Those at these `places` in the batch.
  void load(const ReadInput& inputs, const Selection& batch, Range places, const Buffer& to) {
    if (!to.on_device || inputs.byte_scale == nullptr || !integers_.empty() || to.count == 0)
      return feed(inputs.read, batch, places, to);
    const Buffer bytes = bytes_.at_least(backend_, to.count, NumberType::of<std::uint8_t>());
    feed(inputs.read, batch, places, bytes);
    backend_.expand(*inputs.byte_scale, width_, bytes, to);
  }

 private:
  static constexpr Index part_elements = Index{2} << 20;
  static constexpr Index least_shared_elements = Index{1} << 18;

  void feed(ReadInput::Read read, const Selection& batch, Range places, const Buffer& to) {
    const Index samples = places.size();
    const Index length = even_length(samples, std::max<Index>(part_elements / width_, threads_));
    for (Index first = 0; first < samples; first += length) {
      const Range part = piece(first, length, samples);
      backend_.feed(to[{part.begin * width_, part.end * width_}], [&](const Buffer& host) {
        share(part.size(), [&](Range own, int) {
          for (Index i = own.begin; i < own.end; ++i) {
            const Index sample = batch[places.begin + first + i];
            const Buffer input = host[{i * width_, (i + 1) * width_}];
            read(sample, input, batch.augmentation);
            for (const IntegerRun& run : integers_)
              check_integers(sample, input[run.elements], run.bound);
            note_progress();
          }
        });
      });
    }
  }

  /// Integers travel as scalars, so that every plan can move them. After this check the layer that
  /// takes them may use them as indices.
  static void check_integers(Index sample, const Buffer& input, Index bound) {
    for (Index i = 0; i < input.count; ++i) {
      const double value = real_at(input, i);
      if (value >= 0 && value < static_cast<double>(bound) && value == std::floor(value)) continue;
      throw Error(text("sample ", sample, ": input ", short_text(value, 16),
                       " is not a whole number from 0 to ", bound - 1));
    }
  }

  void share(Index samples, Team::Task task) {
    if (samples * width_ < least_shared_elements) return task({0, samples}, 0);
    if (!team_) team_.emplace(threads_, dataset_readers);
    team_->split(samples, task);
  }

  AnyBackend& backend_;
  Index width_;
  std::span<const IntegerRun> integers_;
  int readers_;
  int threads_;
  std::optional<Team> team_;
  GrowingMemory bytes_;
};

}  // namespace dlpar::detail
