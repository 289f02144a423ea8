// All that decides a rank's program, beside the graph and the batch. The trainer and the
// performance model both start here, and so refuse the same things.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/comm/mesh.hpp>
#include <dlpar/plan/any_plan.hpp>
#include <dlpar/plan/chunks.hpp>
#include <dlpar/plan/cuts.hpp>
#include <dlpar/plan/options.hpp>

namespace dlpar::detail {

/// Where and how a plan is to run.
struct Circumstances {
  int ranks = 1;
  int rank = 0;
  bool on_device = false;
  bool gains_from_overlap = false;  ///< There is a link or a stream to work beside the worker.
  CommunicationOptions communication = {};
  Index micro_batches = 1;
  bool needs_norms = false;  ///< For clipping, or for the optimizer.
  int optimizer_states = 0;
  Index scalar_bytes = sizeof(float);
  bool folds_norms = false;  ///< Only where the weights never change.
  MemoryOptions memory = {};
  bool offloads = false;  ///< Whether the optimizer works on the host.
  bool reproducible = false;
  bool computes_in_bfloat16 = false;
};

struct Strategy {
  /// Throws what cannot be done.
  Strategy(std::span<const LayerInfo> layers, const AnyPlan& plan, const Circumstances& where)
      : arrangement(plan.arrange(layers)),
        communicator(plan.communicator()),
        sync(plan.traits()),
        circumstances(where),
        cuts(named_cuts(arrangement.pipeline.cuts, layers)) {
    validate(arrangement, layers);
    check_sync();
    sync.shards_state = sync.shards_state || arrangement.sharding != Sharding::none;
    mesh = lay_out_mesh();
    if (circumstances.reproducible) make_reproducible(layers);
    overlaps = decide_overlap();
    first_in_passes = last_clean_cut(layers, arrangement.first_split());
    takes_passes = mesh.tensor_size > 1 && first_in_passes < std::ssize(layers) &&
                   arrangement.scheme != Scheme::all_at_once;
    check_layers(layers);
    if (mesh.segments > 1) check_pipeline(layers);
    for (Index i = std::ssize(layers) - 1; i > 0; --i) {
      if (layers[i].tied_layer == 0 && !layers[0].is_shared) tied_to_first_ = i;
    }
  }

  Batching batching(Index batch, Index micro_batches) const {
    if (!circumstances.reproducible) return {batch, std::min(micro_batches, batch)};
    return batching_in_chunks(batch, micro_batches, least_chunk_, common_group_);
  }

  /// A tied table that begins the network is looked up in the segment of the layer that is tied to
  /// it. The rows of a batch are far less to send than the gradient of the whole table.
  int segment_of(Index layer) const {
    if (layer == 0 && !cuts.empty() && cuts[0] > 1) layer = tied_to_first_;
    return static_cast<int>(std::upper_bound(cuts.begin(), cuts.end(), layer) - cuts.begin());
  }

  bool reads_inputs() const { return mesh.works() && mesh.segment == segment_of(0); }

  /// The forward passes that a segment has begun before its first backward pass.
  Index in_flight(int segment, Index micro_batches) const {
    const bool is_gpipe = arrangement.pipeline.schedule == PipelineSchedule::gpipe;
    if (is_gpipe && mesh.segments > 1) return micro_batches;
    return std::min<Index>(micro_batches, mesh.segments - segment);
  }

  /// On a device, updates wait for the end of the backward pass, and are then one launch. That
  /// keeps all gradients, so it is not done where memory is short.
  bool updates_together() const {
    return circumstances.on_device && !circumstances.offloads &&
           arrangement.sharding == Sharding::none && !circumstances.memory.recompute &&
           !circumstances.memory.budget_bytes;
  }
  /// Whether its weights are.
  bool is_split(Index layer) const { return splits_weights(arrangement.placements[layer]); }

  /// Along `Axis::segment` or `Axis::replica`.
  SyncTraits sync_on(Axis axis) const {
    return axis == Axis::segment ? sync : SyncTraits{.shards_state = sync.shards_state};
  }

  Arrangement arrangement;
  AnyCommunicator communicator;
  SyncTraits sync;
  Circumstances circumstances;
  /// The first layer of each segment but the first. `choose_cuts` finds any that are not named.
  std::vector<Index> cuts;
  Mesh mesh;
  bool overlaps = false;
  bool takes_passes = false;  ///< More than one, from the next layer on.
  Index first_in_passes = 0;

 private:
  void check_sync() const {
    const int ranks = circumstances.ranks;
    const std::string_view policy = communicator.name();
    if (sync.servers < 0 || sync.servers >= ranks) {
      throw Error(text("a group of ", ranks, " can have from 0 to ", ranks - 1,
                       " ranks that only serve, not ", sync.servers));
    }
    if (sync.staleness < 0) throw Error(text("the staleness cannot be ", sync.staleness));
    if (sync.approximate && arrangement.sharding != Sharding::none)
      throw Error(text(policy, " cannot be combined with sharding"));
    if (sync.servers > 0 && arrangement.sharding >= Sharding::gradients)
      throw Error("gradients cannot be sharded among the workers when other ranks are the servers");
    if (sync.approximate && circumstances.offloads)
      throw Error(text(policy, " cannot be combined with an offloaded optimizer"));
    if (sync.approximate && circumstances.needs_norms) {
      throw Error(text("clipping and LARS need the gradient of the whole batch, which ", policy,
                       " never forms"));
    }
  }

  Mesh lay_out_mesh() const {
    const int segments = count_segments(arrangement.pipeline);
    if (segments > 1 && (sync.approximate || sync.servers > 0)) {
      throw Error(text("a pipeline cannot be combined with ",
                       sync.approximate ? communicator.name() : "ranks that only serve"));
    }
    if (circumstances.ranks % segments != 0)
      throw Error(text(segments, " stages do not divide ", circumstances.ranks, " workers"));
    const int ranks = circumstances.ranks / segments;
    const int workers = ranks - sync.servers;
    const int size = arrangement.group_size == 0 ? workers : arrangement.group_size;
    if (size < 0 || workers % size != 0)
      throw Error(text("groups of ", size, " do not divide ", workers, " workers",
                       segments > 1 ? " in a stage" : ""));
    return {workers,      size,
            sync.servers, circumstances.rank % ranks,
            segments,     circumstances.rank / ranks};
  }

  void make_reproducible(std::span<const LayerInfo> layers) {
    const auto refuse = [](const std::string& what) {
      throw Error("a run cannot be reproducible " + what);
    };
    if (circumstances.on_device) refuse("on a GPU, whose libraries choose their own order of sums");
    if (sync.approximate) refuse(text("under ", communicator.name(), ", which is not exact"));
    if (arrangement.variable_batch) refuse("with a variable batch");
    if (circumstances.memory.lossy_bfloat16)
      refuse("with lossy_bfloat16, since the plan decides what is rounded");
    if (arrangement.splits() && mesh.tensor_size > 1) {
      refuse(text("when ", layers[arrangement.first_split()].title(),
                  " is split; use DataParallel, if need be with Sharding::weights or a pipeline"));
    }
    std::vector<bool> is_tied_to(layers.size());
    for (const LayerInfo& layer : layers) {
      if (!layer.tied_layer || mesh.segments == 1) continue;
      if (is_tied_to[*layer.tied_layer])
        refuse(
            text("in a pipeline, when two layers are tied to ", layers[*layer.tied_layer].title()));
      is_tied_to[*layer.tied_layer] = true;
    }
    arrangement.placements.assign(layers.size(), Placement::by_samples);
    mesh.tensor_size = 1;
    sync.shards_state = true;  // Whoever finishes a sum may as well apply it.
    least_chunk_ = least_chunk(layers);
    common_group_ = common_group(layers);
  }

  bool decide_overlap() const {
    const Overlap wish = circumstances.communication.overlap;
    if (wish == Overlap::off || mesh.along(Axis::segment).count == 1 || !sync.in_lockstep)
      return false;
    if (circumstances.on_device && communicator.is_device_library() &&
        (arrangement.splits() || mesh.segments > 1)) {
      if (wish == Overlap::automatic) return false;
      throw Error(text(communicator.name(),
                       " cannot overlap when layers are split or in a pipeline: two of its "
                       "collectives at once may deadlock"));
    }
    return wish == Overlap::on || circumstances.gains_from_overlap;
  }

  void check_pipeline(std::span<const LayerInfo> layers) const {
    // Each has instructions of its own.
    constexpr Index most_micro_batches = 1024;
    if (circumstances.micro_batches > most_micro_batches)
      throw Error(text("a pipeline takes up to ", most_micro_batches, " micro-batches"));
    if (std::ssize(layers) < mesh.segments)
      throw Error(text(layers.size(), " layers are too few for ", mesh.segments, " stages"));
    if (arrangement.scheme != Scheme::all_at_once)
      throw Error("a pipeline has micro-batches in place of passes; use Scheme::all_at_once");
  }

  void check_layers(std::span<const LayerInfo> layers) const {
    const std::string_view policy = communicator.name();
    if (arrangement.splits() && sync.approximate) {
      throw Error(text(layers[arrangement.first_split()].title(), " is split, but under ", policy,
                       " each worker needs the whole network; use DataParallel"));
    }
    for (Index i = 0; i < std::ssize(layers); ++i) {
      if (!layers[i].has(Change::by_forward_pass)) continue;
      if (!sync.in_lockstep) {
        throw Error(text(layers[i].title(), " takes statistics over all workers, but under ",
                         policy, " they do not wait for each other; freeze it"));
      }
      if (takes_passes && i >= first_in_passes) {
        throw Error(text(layers[i].title(),
                         " takes statistics over the batch, but it would get that in several "
                         "passes; use Scheme::all_at_once or a later cut, or freeze it"));
      }
    }
  }

  Index tied_to_first_ = 0;
  Index least_chunk_ = 0;
  Index common_group_ = 0;
};

}  // namespace dlpar::detail
