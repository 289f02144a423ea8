#pragma once

#include <nlohmann/json.hpp>

#include <array>
#include <chrono>
#include <string>

#include <dlpar/comm/patience.hpp>
#include <dlpar/core/utf8.hpp>
#include <dlpar/io/atomic_file.hpp>
#include <dlpar/io/logs/trace.hpp>
#include <dlpar/runtime/worker.hpp>

namespace dlpar::detail {

inline nlohmann::json trace_event(const char* phase, std::string_view name, int rank, Lane lane) {
  nlohmann::json event;
  event["ph"] = phase;
  event["name"] = as_utf8(name);
  event["pid"] = rank;
  event["tid"] = static_cast<int>(lane);
  return event;
}

/// A JSON array.
inline std::string trace_events(const Trace& trace, int rank, Clock::time_point origin) {
  using Microseconds = std::chrono::duration<double, std::micro>;
  const std::array categories{"input", "compute", "communication"};
  nlohmann::json events;
  events.emplace_back(trace_event("M", "process_name", rank, Lane::main))["args"]["name"] =
      text("worker ", rank);
  for (const Lane lane : {Lane::main, Lane::background}) {
    events.emplace_back(trace_event("M", "thread_name", rank, lane))["args"]["name"] =
        lane == Lane::main ? "main" : "overlap";
    for (const Trace::Span& span : trace.spans(lane)) {
      const std::string name = joined(std::string(span.name), std::string(span.direction));
      nlohmann::json& event = events.emplace_back(trace_event("X", name, rank, lane));
      event["cat"] = categories.at(static_cast<int>(span.activity));
      event["ts"] = Microseconds(span.begin - origin).count();
      event["dur"] = Microseconds(span.end - span.begin).count();
    }
  }
  return events.dump();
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

DLPAR_INLINE void save_trace(const TrainerCore& trainer, const std::filesystem::path& path) {
  Group& group = trainer.group();
  const Trace& trace = trainer.worker().trace();
  const std::string own = trace_events(trace, group.rank(), trace_origin(group, trace));
  nlohmann::json all;
  for (int rank = 0; rank < group.size(); ++rank) {
    const std::string events = words_of(group, rank, own);
    if (group.rank() > 0) continue;
    for (nlohmann::json& event : nlohmann::json::parse(events))
      all["traceEvents"].push_back(std::move(event));
  }
  work_patiently<FileError>(group, [&] {
    if (group.rank() == 0) io::save_text(path, all.dump() + '\n');
  });
}

}  // namespace dlpar::detail
