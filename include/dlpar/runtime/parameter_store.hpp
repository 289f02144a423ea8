// One rank's shards of the weights, with the optimizer's state for the elements that it updates.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/plan/sharded_graph.hpp>
#include <dlpar/runtime/parameter_info.hpp>
#include <dlpar/tensor/host_values.hpp>

namespace dlpar::detail {

/// An array is the weights, or with a `state` that one of the optimizer's.
class ParameterStore {
 public:
  using State = std::optional<int>;

  /// It borrows all four. The weights are zero until they are drawn or written. With a `host`, that
  /// has the optimizer's state, in the device's layout.
  ParameterStore(const Graph& graph, const ShardedGraph& sharded, AnyBackend& backend,
                 AnyBackend* host = nullptr)
      : graph_(graph),
        shards_(sharded.parameters),
        backend_(backend),
        is_offloaded_(host != nullptr),
        states_(sharded.strategy.circumstances.optimizer_states) {
    for (const ShardedGraph::Parameter& shard : shards_) {
      arrays_.push_back(backend.allocate(shard.stored.size(), backend.scalar));
      for (int state = 0; state < states_; ++state)
        arrays_.push_back(
            (is_offloaded_ ? *host : backend).allocate(shard.served.size(), scalar()));
    }
  }

  void draw(Random random) {
    for (Index p = 0; p < size(); ++p) {
      const Graph::Parameter& parameter = graph_.parameters()[p];
      const ParameterSpec& spec = parameter.spec;
      if (parameter.owner || shards_[p].rows.empty() ||
          (spec.fan_in <= 0 && spec.variance <= 0 && spec.initial == 0))
        continue;
      const Index place = p - graph_.nodes()[parameter.node].parameters.begin;
      const double bound = spec.fan_in > 0 ? 1 / std::sqrt(static_cast<double>(spec.fan_in)) : 0;
      backend_.draw(
          stored_rows(p, {}, shards_[p].rows),
          {random.fork(parameter.node).fork(place), shards_[p].rows.begin * width(p), spec.initial,
           spec.variance > 0 ? std::sqrt(spec.variance) : bound, spec.variance > 0},
          array(p));
      if (spec.zero_row < 0) continue;
      write(p, {}, {spec.zero_row, spec.zero_row + 1}, HostValues(width(p), scalar()).values);
    }
  }

  Index size() const { return std::ssize(shards_); }
  int states() const { return states_; }
  bool is_tied(Index p) const { return shards_[p].owner != p; }
  NumberType scalar() const { return backend_.scalar; }
  Index width(Index p) const { return shape(p).without_first().elements(); }
  const Shape& shape(Index p) const { return graph_.parameters()[p].spec.shape; }

  /// Without what is offloaded.
  Index bytes() const {
    Index sum = 0;
    for (const Memory& array : arrays_)
      sum += is_elsewhere(array.buffer) ? 0 : array.buffer.bytes();
    return sum;
  }

  /// In the order of the layers, and with running statistics, like a `state_dict`. A tied
  /// weight is listed once.
  std::vector<ParameterInfo> list() const {
    std::vector<ParameterInfo> all;
    all.reserve(shards_.size());
    for (Index p = 0; p < size(); ++p) {
      if (graph_.parameters()[p].owner) continue;
      all.push_back({graph_.parameters()[p].name, shape(p), shards_[p].rows, shards_[p].columns,
                     shards_[p].is_trained});
    }
    return all;
  }

  Index find(std::string_view name) const {
    for (Index p = 0; p < size(); ++p) {
      if (graph_.parameters()[p].name == name) return shards_[p].owner;
    }
    std::string known;
    for (const Graph::Parameter& parameter : graph_.parameters())
      known += (known.empty() ? "" : ", ") + parameter.name;
    throw Error(text("no parameter is called ", name, "; there are ", known));
  }

  const Buffer& array(Index p, State state = {}) const {
    return arrays_[shards_[p].owner * (1 + states_) + (state ? 1 + *state : 0)].buffer;
  }

  /// The weights that a stage computes with; none, if they are gathered for each use.
  Buffer whole(Index p) const {
    return shards_[shards_[p].owner].is_gathered ? Buffer{nullptr, 0, scalar()} : array(p);
  }

  /// Of an array that is stored like the weights.
  Buffer served_part(Index p, const Buffer& like_weights) const {
    const Index begin = shards_[p].served.begin - shards_[p].stored.begin;
    return like_weights[{begin, begin + shards_[p].served.size()}];
  }

  /// `host` has the whole `rows`, in logical order. Those that this rank lacks are left alone, and
  /// in the others what only other ranks store becomes zero.
  void read(Index p, State state, Range rows, const Buffer& host) const {
    const Range own = overlap(rows, shards_[p].rows);
    if (own.empty()) return;
    const Memory plain = backend_.allocate(own.size() * width(p), scalar());
    const Window window = window_on(p, state, own);
    backend_.unpack(window.rows, window.memory.buffer, plain.buffer);
    backend_.read(plain.buffer,
                  [&](const Buffer& all) { rows_in(host, p, rows, own).copy_from(all.data); });
  }

  /// Likewise. A rank ignores what it does not store.
  void write(Index p, State state, Range rows, const Buffer& host) {
    const Range own = overlap(rows, shards_[p].rows);
    if (own.empty()) return;
    const Memory plain = backend_.allocate(own.size() * width(p), scalar());
    backend_.write(plain.buffer,
                   [&](const Buffer& all) { all.copy_from(rows_in(host, p, rows, own).data); });
    const Window window = window_on(p, state, own);
    backend_.pack(window.rows, plain.buffer, window.memory.buffer);
    if (!is_elsewhere(array(p, state))) return;
    backend_.read(window.memory.buffer,
                  [&](const Buffer& all) { window.origin.copy_from(all.data); });
  }

 private:
  /// A part of an array, where the back end can work on it.
  struct Window {
    StoredRows rows;
    Memory memory;
    Buffer origin;
  };

  bool is_elsewhere(const Buffer& array) const { return is_offloaded_ && !array.on_device; }

  /// A device stores whole rows one after another, so just those are brought from the host.
  Window window_on(Index p, State state, Range rows) const {
    Window window{stored_rows(p, state, rows), {array(p, state), nullptr}, array(p, state)};
    if (!is_elsewhere(window.origin)) return window;
    const Range all = window.rows.held;
    const Index length = window.rows.columns.size();
    Range& some = window.rows.held =
        overlap(all, {window.rows.rows.begin * length, window.rows.rows.end * length});
    if (some.empty()) some = {all.begin, all.begin};
    window.origin = window.origin[{some.begin - all.begin, some.end - all.begin}];
    window.memory = backend_.allocate(some.size(), scalar());
    backend_.write(window.memory.buffer,
                   [&](const Buffer& host) { host.copy_from(window.origin.data); });
    return window;
  }

  Buffer rows_in(const Buffer& host, Index p, Range all, Range some) const {
    return host[{(some.begin - all.begin) * width(p), (some.end - all.begin) * width(p)}];
  }

  StoredRows stored_rows(Index p, State state, Range rows) const {
    const ShardedGraph::Parameter& shard = shards_[p];
    return {shard.format,
            {rows.begin - shard.rows.begin, rows.end - shard.rows.begin},
            width(p),
            shard.columns,
            state ? shard.served : shard.stored};
  }

  const Graph& graph_;
  std::span<const ShardedGraph::Parameter> shards_;
  AnyBackend& backend_;
  bool is_offloaded_;
  int states_;
  std::vector<Memory> arrays_;  // each parameter's weights, and then its states
};

}  // namespace dlpar::detail
