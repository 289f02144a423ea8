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

template <class T>
class ReadAhead {
 public:
  /// Gives the places in a batch of that size which this worker loads.
  using OwnPlaces = std::function<void(Index batch, FunctionRef<void(Range)>)>;

  ReadAhead(const Source<T>& source, Index width, int threads, OwnPlaces own_places)
      : source_(source), width_(width), own_places_(std::move(own_places)) {
    if (source.is_slow) team_.emplace(threads, dataset_readers);
  }

  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;
  ~ReadAhead() {
    if (thread_.joinable()) finish();
  }

  /// The inputs of `now`, until the next call. That must be for `next`, unless it is empty.
  ReadInput<T> advance(const Selection& now, const Selection& next) {
    if (!team_) return source_;
    if (!thread_.joinable()) start(now);
    finish();
    if (failure_) std::rethrow_exception(failure_);
    std::swap(ready_, coming_);
    if (next.size() > 0) start(next);
    return ready_;
  }

 private:
  struct Samples {
    std::vector<Index> numbers;  ///< Ascending.
    std::vector<T> values;

    void operator()(Index sample, std::span<T> input, std::optional<Random> /*applied*/) const {
      const auto place = std::lower_bound(numbers.begin(), numbers.end(), sample) - numbers.begin();
      std::copy_n(values.begin() + place * std::ssize(input), input.size(), input.begin());
    }
  };

  void start(const Selection& batch) {
    coming_.numbers.clear();
    own_places_(batch.size(), [&](Range places) {
      for (Index i = places.begin; i < places.end; ++i) coming_.numbers.push_back(batch[i]);
    });
    std::sort(coming_.numbers.begin(), coming_.numbers.end());
    coming_.values.resize(coming_.numbers.size() * width_);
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
          source_(coming_.numbers[i], std::span(coming_.values.data() + i * width_, width_),
                  augmentation);
          note_progress();
        }
      });
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  Event event_;
  Source<T> source_;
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
