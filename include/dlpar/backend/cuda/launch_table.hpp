// Launches functions from a table in the device's memory. So what they hold may change between the
// replays of a CUDA graph, and the updates of all parameters can be one kernel.
#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include <dlpar/backend/cuda/feeder.hpp>

namespace dlpar::detail::gpu {

template <class Function>
concept ChangesEachStep = requires { requires Function::changes_each_step; };

template <class Work>
struct TableEntry {
  Work work;
  unsigned first_thread;
};

template <class Work>
struct FromTable {
  const TableEntry<Work>* entries;
  int count;

  DLPAR_HOST_DEVICE void operator()(unsigned thread) const {
    int own = 0;
    for (int end = count; end - own > 1;) {
      const int middle = (own + end) / 2;
      (entries[middle].first_thread <= thread ? own : end) = middle;
    }
    const TableEntry<Work> entry = entries[own];  // A copy, which no store can change.
    entry.work(thread - entry.first_thread);
  }
};

class LaunchTable {
 public:
  LaunchTable(Stream& stream, Feeder& feeder) : stream_(stream), feeder_(feeder) {}

  /// The pieces do not depend on each other, so the first functions of all are one launch, their
  /// second ones the next, and so on.
  void begin_piece() {
    holds_ = true;
    next_ = 0;
  }
  void end_pieces() {
    holds_ = false;
    flush();
  }

  template <std::invocable<unsigned> Work>
  void add(const Work& work) {
    constexpr Index size = sizeof(TableEntry<Work>);
    static_assert(std::is_trivially_copyable_v<Work> && size <= Feeder::most_argument_bytes);
    if (next_ < used_ && !lists_[next_].takes(&launch<Work>, size, work.threads())) flush();
    if (next_ == lists_.size()) lists_.emplace_back();
    List& list = lists_[next_++];
    used_ = std::max(used_, next_);
    const TableEntry<Work> entry{work, list.threads};
    const auto* const bytes = reinterpret_cast<const std::byte*>(&entry);
    list.entries.insert(list.entries.end(), bytes, bytes + size);
    list.threads += work.threads();
    list.launch = &launch<Work>;
    if (!holds_) flush();
  }

  /// Before any other work on the stream.
  void flush() {
    if (used_ == 0) return;
    next_ = 0;
    for (List& list : std::span(lists_).first(std::exchange(used_, 0))) {
      list.launch(stream_, feeder_.place(list.entries.data(), std::ssize(list.entries)), list);
      list.entries.clear();
      list.threads = 0;
    }
  }

 private:
  /// Of work of one type.
  struct List {
    using Launch = void (*)(Stream&, const std::byte* placed, const List&);

    bool takes(Launch kind, Index bytes, Index more_threads) const {
      return kind == launch && std::ssize(entries) + bytes <= Feeder::most_argument_bytes &&
             threads + more_threads <= most_in_launch;
    }

    Launch launch = nullptr;
    std::vector<std::byte> entries;
    unsigned threads = 0;
  };

  template <class Work>
  static void launch(Stream& stream, const std::byte* placed, const List& list) {
    using Entry = TableEntry<Work>;
    stream.launch(list.threads,
                  FromTable<Work>{reinterpret_cast<const Entry*>(placed),
                                  static_cast<int>(list.entries.size() / sizeof(Entry))});
  }

  Stream& stream_;
  Feeder& feeder_;
  std::vector<List> lists_;
  std::size_t used_ = 0;  // lists
  std::size_t next_ = 0;  // for this piece
  bool holds_ = false;
};

}  // namespace dlpar::detail::gpu
