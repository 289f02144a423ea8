// A trainer that cannot fit into the host's memory is refused before it allocates, on all workers
// alike. A device needs no such check: it refuses an allocation at once.
#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <string>

#include <dlpar/comm/memory_budget.hpp>
#include <dlpar/train/peers.hpp>

namespace dlpar::detail {

/// Collective. The optimizer keeps `states` scalars for each that it trains.
inline void require_room_for_weights(Peers& peers, const Arrangement& arrangement,
                                     std::span<const LayerInfo> layers, int states,
                                     std::size_t scalar_bytes) {
  if (peers.streams.main != nullptr) return;
  double parameters = 0;
  double held = 0;
  for (std::size_t layer = 0; layer < layers.size(); ++layer) {
    const Placement placement = arrangement.placements[layer];
    const Replication* const replication = peers.replication_of(placement);
    for (const ParameterSpec& spec : layers[layer].parameters) {
      const Index whole = spec.shape.elements();
      const Index own = placement == Placement::by_samples ? whole : whole / peers.grid.group_size;
      Index served = replication != nullptr ? replication->exchange->served(own).size() : own;
      if (spec.change != Change::by_optimizer) served = 0;
      parameters += static_cast<double>(whole);
      held += static_cast<double>(peers.grid.works() ? own : served) +
              states * static_cast<double>(served);
    }
  }
  const auto shortage = find_shortage(peers.world, held * static_cast<double>(scalar_bytes));
  if (!shortage) return;
  const double share = shortage->share_that_fits();
  const auto workers = static_cast<int>(share * shortage->workers);
  throw Error(text(std::llround(parameters), " parameters",
                   states > 0 ? " and the optimizer's state for them " : " ", shortage->words,
                   ". About ", std::llround(share * parameters), " parameters would fit",
                   workers > 0 ? text(", or ", workers, " of these workers") : "",
                   shortage->workers > 1
                       ? "; fewer workers with more threads each, or a plan that splits the "
                         "layers, hold fewer copies"
                       : ""));
}

/// Collective. `growth` gives the bytes that this worker must allocate for a batch in that many
/// parts, and throws if the layers refuse those.
inline void require_room_for_batch(Group& world, const char* operation, Index batch,
                                   Index micro_batches,
                                   FunctionRef<double(Index batch, Index micro_batches)> growth) {
  double bytes = 0;
  world.abort_on_failure([&] { bytes = growth(batch, micro_batches); });
  const std::optional<Shortage> shortage = find_shortage(world, bytes);
  if (!shortage) return;

  const auto fits = [&](Index samples, Index parts) {
    try {
      bytes = growth(samples, parts) / Shortage::margin;
    } catch (const Error&) {
      bytes = shortage->needed;
    }
    return !find_shortage(world, bytes);
  };
  Index smaller = batch / 2;
  while (smaller > 0 && !fits(smaller, micro_batches)) smaller /= 2;
  std::string advice =
      "No smaller batch would fit either: it takes a smaller network or more memory";
  if (smaller > 0) {
    advice = text("A batch of ", smaller, " would fit");
    // The sum of their gradients needs room too.
    for (Index parts = micro_batches * ceil_div(batch, smaller); parts < 2 * batch; parts *= 2) {
      if (!fits(batch, parts)) continue;
      advice += text(", or this one in ", std::min(parts, batch), " micro-batches");
      break;
    }
  }
  throw Error(
      text(operation, ": the buffers for a batch of ", batch, " ", shortage->words, ". ", advice));
}

}  // namespace dlpar::detail
