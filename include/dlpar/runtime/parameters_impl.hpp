#pragma once

#include <cstdint>
#include <functional>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/runtime/parameters.hpp>
#include <dlpar/runtime/worker.hpp>
#include <dlpar/tensor/host_values.hpp>

namespace dlpar::detail {

DLPAR_INLINE Group& AnyParameters::group() const { return worker_->world(); }

DLPAR_INLINE std::vector<ParameterInfo> AnyParameters::list() const {
  return worker_->store().list();
}

DLPAR_INLINE void AnyParameters::gather(std::string_view name, std::optional<int> state,
                                        std::optional<Range> rows, MakeRoom make_room) const {
  const ParameterStore& store = worker_->store();
  const Index p = store.find(name);
  const Shape& shape = store.shape(p);
  if (state && (*state < 0 || *state >= store.states()))
    throw Error(text("the optimizer has no state ", *state));
  const Range wanted = rows.value_or(Range{0, shape[0]});
  if (wanted.begin < 0 || wanted.begin > wanted.end || wanted.end > shape[0]) {
    throw ShapeError(text("rows [", wanted.begin, ", ", wanted.end, ") are outside ", name,
                          ", which is ", shape));
  }
  const Buffer result = make_room(shape.with(0, wanted.size()));
  worker_->settle();

  const ShardedGraph::Parameter& shard = worker_->sharded().parameters[p];
  const Mesh& mesh = worker_->mesh();
  const bool is_sharded = shard.is_gathered || (state && worker_->strategy().sync.shards_state);
  const bool all_have_all =
      !shard.is_split && mesh.servers == 0 && mesh.segments == 1 && !is_sharded;
  if (all_have_all || is_sharded || !shard.replicas || mesh.rank_on(*shard.replicas) == 0)
    store.read(p, state, wanted, result);
  // Some ranks have each element and the others zero, so "or" keeps every bit.
  const std::span bytes(reinterpret_cast<std::uint8_t*>(result.data), result.bytes());
  if (!all_have_all) Automatic::all_reduce(group(), bytes, std::bit_or{});
}

DLPAR_INLINE void AnyParameters::take_state(int state) const {
  ParameterStore& store = worker_->store();
  for (const ParameterInfo& info : list()) {
    for_each_row_chunk(info.shape, {0, info.trained ? info.shape[0] : 0}, [&](Range rows) {
      const HostValues host(rows.size() * info.shape.without_first().elements(), store.scalar());
      gather(info.name, state, rows, [&](const Shape& /*shape*/) { return host.values; });
      store.write(store.find(info.name), std::nullopt, rows, host.values);
    });
  }
}

DLPAR_INLINE void AnyParameters::assign(std::string_view name, const Shape& shape,
                                        const Buffer& values) const {
  worker_->require_own_weights("set");
  ParameterStore& store = worker_->store();
  const Index p = store.find(name);
  if (shape != store.shape(p))
    throw ShapeError(text(name, " is ", store.shape(p), ", not ", shape));
  if (group().size() > 1) {
    Digest digest;
    digest.add_text(name);
    for (Index i = 0; i < values.count; ++i)
      digest.add_word(std::hash<double>{}(real_at(values, i)));
    require_agreement(group(), "set", {{"the parameter and its values", digest}});
  }
  worker_->settle();
  store.write(p, std::nullopt, {0, shape[0]}, values);
}

}  // namespace dlpar::detail
