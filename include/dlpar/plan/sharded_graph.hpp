// One rank's part of a graph: what it computes, what it holds, and how values move between the
// two. It does not depend on the batch. Each pass fills in what is marked with its name.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/graph/graph.hpp>
#include <dlpar/plan/shard.hpp>
#include <dlpar/plan/strategy.hpp>

namespace dlpar::detail {

/// When a parameter is updated. Only a variable batch has the second.
enum class Cadence : std::uint8_t { each_step, each_pass };

/// What one stage computes.
struct LayerWithEpilogue {
  Range layers;
  Epilogue epilogue = {};
  bool is_folded =
      false;  ///< Whether the second layer is a `BatchNorm` inside the first's weights.
};

/// It takes, and gives, samples in PyTorch's order of elements. In between, images are
/// channels-last.
struct ShardedGraph {
  struct Value {
    Shard shard;
    bool is_narrow = false;       ///< Then it and its gradient are bfloat16, two to a scalar.
    bool needs_gradient = false;  ///< differentiate
    Index last_reader = -1;       ///< segment
  };

  struct Node {
    enum class Kind : std::uint8_t {
      layers,
      to_channels_last,
      to_logical,
      convert,
      redistribute,
      hand_over
    };

    Kind kind;
    std::vector<Index> inputs;
    Index output;
    std::string name;
    Range layers = {};
    std::vector<LayerWithEpilogue> fused = {};  ///< The same layers.
    Range parameters = {};
    Range rows = {};  ///< Of its parameters, that this rank has if they are split.
    /// Whether it ends in a ReLU, and has so much arithmetic that to encode its signs costs no
    /// time.
    bool can_keep_signs = false;
  };

  /// Of the graph's parameter with the same number.
  struct Parameter {
    Range rows = {};     ///< The part of the first axis that this rank has.
    Range columns = {};  ///< And of the other axes, flattened.
    WeightFormat format = {};
    Index size = 0;     ///< In that format.
    Range served = {};  ///< The offsets in it that this rank updates, and keeps state for.
    Range stored = {};  ///< Those whose weights it keeps.
    Range summed = {};  ///< Those whose gradient it has a term of.
    bool is_trained = false;
    bool is_split = false;
    bool is_gathered = false;   ///< For each use, since every replica keeps only a part.
    bool is_statistic = false;  ///< Whether the forward pass changes it.
    std::optional<Axis> replicas = std::nullopt;  ///< Where others have the same shard, if any do.
    Index bucket = -1;                            ///< bucket
    Index offset = 0;                             ///< Of its gradient in that.

    Index owner = 0;  ///< Itself, unless it is tied. Then it is not stored, and its gradient is a
                      ///< term of the owner's.
    /// Of an owner: from the first to the last of itself and those tied to it, in this segment.
    Range uses = {};
    std::vector<int> segments = {};  ///< Of an owner: those that use it, and so have a copy.
    bool is_table = false;           ///< Whether its layer can add the gradient to earlier terms.

    bool is_shared() const { return uses.size() > 1 || segments.size() > 1; }

    /// Whether its layer can hand the gradient over in pieces.
    bool comes_in_pieces() const {
      return !is_table && (format.role == ParameterRole::linear_weight ||
                           format.role == ParameterRole::token_weight);
    }
  };

  /// Gradients that lie together and are sent together.
  struct Bucket {
    std::vector<Index> parameters;  ///< The last layer's first.
    std::optional<Axis> replicas;
    Cadence cadence;
    /// It is applied piece by piece during the backward pass, so its last term is never stored.
    bool streams;
    Index size = 0;
  };

  const Shard& input_of(const Node& node) const { return values[node.inputs.front()].shard; }
  const Shard& output_of(const Node& node) const { return values[node.output].shard; }
  bool runs_backward(const Node& node) const { return values[node.output].needs_gradient; }
  /// From node `first` or a later one. Those that read only an input's tokens give it none.
  bool gets_gradient_from(Index value, Index first) const {
    for (Index n = values[value].last_reader; n >= first && values[value].needs_gradient; --n) {
      if (runs_backward(nodes[n]) && std::ranges::count(nodes[n].inputs, value) > 0) return true;
    }
    return false;
  }

  bool is_own(const Node& node) const {
    if (node.output <= look_up.end) return strategy.reads_inputs();
    return node.output > own_nodes.begin && node.output <= own_nodes.end;
  }
  /// A rank may have none of a layer's outputs, and no layer needs to allow for that.
  bool has_stage(const Node& node) const {
    return is_own(node) && node.kind == Node::Kind::layers && !output_of(node).features().empty();
  }
  bool is_split_by_inputs(const Node& node) const {
    return output_of(node).is(Distribution::partial);
  }

  bool has_statistics(const Node& node) const {
    return std::any_of(parameters.begin() + node.parameters.begin,
                       parameters.begin() + node.parameters.end,
                       [](const Parameter& shard) { return shard.is_statistic; });
  }

  Cadence cadence_of(Index p) const {
    const bool each_pass = parameters[p].is_split && strategy.arrangement.variable_batch;
    return each_pass ? Cadence::each_pass : Cadence::each_step;
  }

  /// Along which workers make the same outputs of a node for other samples.
  Axis statistics_axis(const Node& node) const {
    return output_of(node).has_some_rows() ? Axis::workers : Axis::replica;
  }

  /// The value that the loss reads. Later nodes only gather split outputs for `predict`.
  Index loss_input() const { return before_loss; }
  Index output() const { return std::ssize(nodes); }
  /// Of a sample, that each have a loss.
  Index scored_rows() const { return std::max<Index>(loss.positions, 1); }

  Strategy strategy;
  std::vector<Value> values = {};                 ///< The input, and then the output of each node.
  std::vector<Node> nodes = {};                   ///< None on a rank that only serves.
  std::optional<Index> hand_over = std::nullopt;  ///< The first node that runs in every pass.
  Index before_loss = 0;                          ///< So many nodes.
  Graph::Loss loss = {};
  /// Then it updates nothing, and gives the outputs of training or the input's gradient.
  bool is_dry_run = false;
  bool is_deterministic = false;  ///< See `Workload`.
  bool streams_logits = false;    ///< Whether the last layer and the loss can take turns on tokens.
  /// segment: the first nodes, if a later segment than the first runs them.
  Range look_up = {};
  std::vector<Index> looked_up = {};       ///< The values that those send to the first.
  Range own_nodes = {};                    ///< segment: the others that are this rank's.
  std::vector<Index> arriving = {};        ///< The values that the segment before sends.
  std::vector<Index> leaving = {};         ///< Those that the next is sent.
  std::vector<Range> marked_blocks = {};   ///< recompute: the nodes of each, like the next.
  std::vector<Range> chosen_blocks = {};   ///< One after another, from the segment's first node.
  std::vector<Parameter> parameters = {};  ///< shard_parameters
  std::vector<Bucket> buckets = {};        ///< bucket
};

}  // namespace dlpar::detail
