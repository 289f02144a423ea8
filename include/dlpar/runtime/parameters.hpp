#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/tensor/tensor.hpp>
#include <dlpar/train/worker.hpp>

namespace dlpar {

/// A trainer's parameters as whole tensors with PyTorch's names and layouts, whatever the plan.
/// It borrows from the trainer.
template <Backend B>
class Parameters {
  using T = typename B::Scalar;
  using Shard = detail::ParameterShard<B>;

 public:
  explicit Parameters(detail::Worker<B>& worker) : worker_(&worker) {}

  Group& group() const { return worker_->peers.world; }

  /// In the order of the layers, and with running statistics, like a `state_dict`.
  std::vector<ParameterInfo> list() const {
    std::vector<ParameterInfo> all;
    for (const Shard& shard : worker_->shards) all.push_back(shard.info());
    return all;
  }

  /// Collective: a copy of a parameter, or of some `rows` of its first axis, on every worker.
  Tensor<T> get(std::string_view name, std::optional<Range> rows = std::nullopt) const {
    return gather(find(name), Shard::weights, rows);
  }

  /// Collective: the optimizer's state for a parameter. State 0 of `Sgd` is its velocity.
  Tensor<T> optimizer_state(std::string_view name, int state = 0,
                            std::optional<Range> rows = std::nullopt) const {
    return gather(find(name), array_of(state), rows);
  }

  /// Collective: sets a whole parameter. Values that differ between workers are refused.
  template <TensorOf<T> X>
  void set(std::string_view name, const X& values) {
    const Shape& shape = find(name).info().shape;
    if (values.shape() != shape) {
      throw ShapeError(detail::text(name, " is ", shape, ", not ", values.shape()));
    }
    require_same_values(name, values.view());
    settle();
    set_rows(name, 0, values.view());
  }

  // For the library.

  /// Collective: under a policy that lets the workers' weights differ, makes them equal. The
  /// other collective calls here do this first.
  void settle() const { worker_->settle(); }

  /// Sets the rows from `first` on, of settled weights. A worker ignores what it does not store.
  /// With a `state`, it sets the optimizer's instead.
  void set_rows(std::string_view name, Index first, TensorView<const T> values,
                std::optional<int> state = std::nullopt) {
    Shard& shard = find(name);
    const Shape& shape = shard.info().shape;
    if (values.shape().rank() == 0 || values.shape().without_first() != shape.without_first()) {
      throw ShapeError(
          detail::text(values.shape(), " are no rows of ", name, ", which is ", shape));
    }
    const Range rows = checked(shard, Range{first, first + values.shape()[0]});
    const Range own = detail::overlap(rows, shard.info().local_rows);
    if (own.empty()) return;
    shard.write(state ? array_of(*state) : Shard::weights, own,
                values.slice(0, {own.begin - first, own.end - first}));
  }

 private:
  void require_same_values(std::string_view name, TensorView<const T> values) const {
    if (group().size() == 1) return;
    detail::Digest digest;
    digest.add_text(name);
    values.for_each([&](T value) { digest.add_word(std::hash<T>{}(value)); });
    detail::require_agreement(group(), "set", {{"the parameter and its values", digest}});
  }

  int array_of(int state) const {
    if (state >= 0 && state < worker_->rule.state_count) return 1 + state;
    throw Error(detail::text("the optimizer has no state ", state));
  }

  Shard& find(std::string_view name) const {
    for (Shard& shard : worker_->shards) {
      if (shard.info().name == name) return shard;
    }
    std::string known;
    for (const Shard& shard : worker_->shards)
      known += (known.empty() ? "" : ", ") + shard.info().name;
    throw Error(detail::text("no parameter is called ", name, "; there are ", known));
  }

  static Range checked(const Shard& shard, std::optional<Range> wanted) {
    const ParameterInfo& info = shard.info();
    const Range rows = wanted.value_or(Range{0, info.shape[0]});
    if (rows.begin < 0 || rows.begin > rows.end || rows.end > info.shape[0]) {
      throw ShapeError(detail::text("rows [", rows.begin, ", ", rows.end, ") are outside ",
                                    info.name, ", which is ", info.shape));
    }
    return rows;
  }

  Tensor<T> gather(const Shard& shard, int array, std::optional<Range> wanted) const {
    const Range rows = checked(shard, wanted);
    Tensor<T> result(shard.info().shape.with(0, rows.size()));
    settle();
    const Range own = detail::overlap(rows, shard.info().local_rows);
    const Index width = shard.info().shape.without_first().elements();
    const detail::ExchangeTraits& traits = worker_->peers.traits();
    const bool is_sharded = array != Shard::weights && traits.shards_state;
    const bool all_have_all = !shard.holding().split && traits.servers == 0 && !is_sharded;
    const detail::Replication* const replication = shard.holding().replication;
    const bool speaks = all_have_all || is_sharded || replication == nullptr ||
                        replication->channel.main.rank() == 0;
    if (speaks && !own.empty())
      shard.read(array, own, result.data() + (own.begin - rows.begin) * width);

    // One rank has each element and the others zero, so "or" keeps every bit.
    const std::span bytes(reinterpret_cast<std::uint8_t*>(result.data()),
                          result.size() * sizeof(T));
    if (!all_have_all) Automatic::all_reduce(worker_->peers.world, bytes, std::bit_or{});
    return result;
  }

  detail::Worker<B>* worker_;
};

}  // namespace dlpar
