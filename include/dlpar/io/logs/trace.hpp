// The traced steps as a Chrome trace, for Perfetto or chrome://tracing. A worker is a process
// there.
#pragma once

#include <array>
#include <chrono>
#include <filesystem>

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include <dlpar/comm/patience.hpp>
#include <dlpar/core/number_text.hpp>
#include <dlpar/io/atomic_file.hpp>
#include <dlpar/train/trainer.hpp>

namespace dlpar {
namespace detail {

inline std::string trace_events(const Trace& trace, int rank, Clock::time_point origin) {
  const auto microseconds = [](Clock::duration time) {
    return exact_text(std::chrono::duration<double, std::micro>(time).count());
  };
  const std::array categories{"input", "compute", "communication"};
  std::string events = text(R"({"ph":"M","name":"process_name","pid":)", rank,
                            R"(,"args":{"name":"worker )", rank, "\"}}");
  for (const Lane lane : {Lane::main, Lane::background}) {
    const std::string place = text(R"("pid":)", rank, R"(,"tid":)", static_cast<int>(lane));
    events += text(",\n", R"({"ph":"M","name":"thread_name",)", place, R"(,"args":{"name":")",
                   lane == Lane::main ? "main" : "overlap", "\"}}");
    for (const Trace::Span& span : trace.spans(lane)) {
      events += text(",\n", R"({"ph":"X","name":)",
                     nlohmann::json(as_utf8(text(span.name, span.direction.empty() ? "" : " ",
                                                 span.direction)))
                         .dump(),
                     R"(,"cat":")", categories.at(static_cast<int>(span.activity)), "\",", place,
                     R"(,"ts":)", microseconds(span.begin - origin), R"(,"dur":)",
                     microseconds(span.end - span.begin), '}');
    }
  }
  return events;
}

/// Collective: the start of any worker's first span, on this machine's clock. Machines compare
/// their clocks as they leave a barrier, so they agree to about a message's latency.
inline Clock::time_point trace_origin(Group& group, const Trace& trace) {
  group.barrier();
  Clock::time_point now = Clock::now();
  if (group.processes() == 1) {
    std::array ticks{now.time_since_epoch().count()};
    Butterfly::broadcast(group, ticks);
    now = Clock::time_point(Clock::duration(ticks[0]));
  }
  std::array age{Clock::duration::rep{}};
  for (const Trace::Span& span : trace.spans(Lane::main))
    age[0] = std::max(age[0], (now - span.begin).count());
  Butterfly::all_reduce(group, age, MaxOrNan{});
  if (age[0] == 0)
    throw Error("save_trace: no step has been traced; see TrainerOptions::traced_steps");
  return now - Clock::duration(age[0]);
}

inline void save_trace(Group& group, const Trace& trace, const std::filesystem::path& path) {
  const std::string own = trace_events(trace, group.rank(), trace_origin(group, trace));
  std::string all = "{\"traceEvents\":[\n";
  for (int rank = 0; rank < group.size(); ++rank) {
    const std::string events = words_of(group, rank, own);
    if (group.rank() == 0) all += events + (rank + 1 < group.size() ? ",\n" : "\n]}\n");
  }
  work_patiently<FileError>(group, [&] {
    if (group.rank() == 0) io::save_text(path, all);
  });
}

}  // namespace detail

namespace io {

/// Collective; rank 0 writes the steps of `TrainerOptions::traced_steps` that have been taken.
template <Backend B, class Target>
void save_trace(const Trainer<B, Target>& trainer, const std::filesystem::path& path) {
  detail::save_trace(trainer.group(), trainer.worker().peers.trace, path);
}

}  // namespace io
}  // namespace dlpar
