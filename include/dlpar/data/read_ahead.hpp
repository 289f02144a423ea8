// Reads a worker's samples of the next batch in the background, if its dataset is slow.
#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include <dlpar/core/event.hpp>
#include <dlpar/core/team.hpp>
#include <dlpar/core/watchdog.hpp>
#include <dlpar/data/source.hpp>

namespace dlpar::detail {

inline constexpr const char* dataset_readers = "the threads that read the dataset";

class ReadAhead {
 public:
  /// Gives the places in a batch of that size which this worker loads.
  using OwnPlaces = std::function<void(Index batch, FunctionRef<void(Range)>)>;
  using Task = FunctionRef<void(const Selection&, ReadInput)>;

  ReadAhead(const Source& source, int threads, OwnPlaces own_places)
      : source_(source), width_(source.shape.elements()), own_places_(std::move(own_places)) {
    if (source.is_slow) team_.emplace(threads, dataset_readers);
  }

  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;
  ~ReadAhead() {
    if (thread_.joinable()) finish();
  }

  /// The inputs of `now`, until the next call. That must be for `next`, unless it is empty.
  ReadInput advance(const Selection& now, const Selection& next) {
    if (!team_) return source_;
    if (!thread_.joinable()) start(now);
    finish();
    if (failure_) std::rethrow_exception(failure_);
    std::swap(ready_, coming_);
    if (next.size() > 0) start(next);
    return ReadInput(ready_);
  }

  /// Calls `task(samples, their inputs)` for each batch of the source, in order.
  void for_each_batch(Index batch, Task task) {
    batch = std::min(batch, source_.size);
    for (Index first = 0; first < source_.size; first += batch) {
      const Selection now{piece(first, batch, source_.size)};
      task(now, advance(now, {piece(now.range.end, batch, source_.size)}));
    }
  }

 private:
  struct Samples {
    std::vector<Index> numbers;  ///< Ascending.
    std::vector<std::byte> values;

    void operator()(Index sample, const Buffer& input, std::optional<Random> /*applied*/) const {
      const auto place = std::lower_bound(numbers.begin(), numbers.end(), sample) - numbers.begin();
      input.copy_from(values.data() + place * input.bytes());
    }
  };

  void start(const Selection& batch) {
    coming_.numbers.clear();
    own_places_(batch.size(), [&](Range places) {
      for (Index i = places.begin; i < places.end; ++i) coming_.numbers.push_back(batch[i]);
    });
    std::sort(coming_.numbers.begin(), coming_.numbers.end());
    coming_.values.resize(coming_.numbers.size() * width_ * source_.scalar.size);
    is_read_ = false;
    thread_ =
        std::thread([this, augmentation = batch.augmentation, deadline = Watched::deadline()] {
          const Watched watched(&pulse_, deadline);
          read(augmentation);
          is_read_ = true;
          event_.notify();
        });
  }

  void finish() {
    await_or_exit(dataset_readers, pulse_, [&](Clock::time_point until) {
      return event_.wait_until(until, [&] { return is_read_.load(); });
    });
    thread_.join();
  }

  void read(std::optional<Random> augmentation) noexcept {
    try {
      team_->split(std::ssize(coming_.numbers), [&](Range own, int) {
        for (Index i = own.begin; i < own.end; ++i) {
          std::byte* const room = coming_.values.data() + i * width_ * source_.scalar.size;
          source_(coming_.numbers[i], {room, width_, source_.scalar}, augmentation);
          note_progress();
        }
      });
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  Source source_;
  Event event_;
  Index width_;
  OwnPlaces own_places_;
  std::optional<Team> team_;
  Samples ready_;
  Samples coming_;
  std::exception_ptr failure_;
  Pulse pulse_;
  std::atomic<bool> is_read_ = false;
  std::thread thread_;
};

}  // namespace dlpar::detail
