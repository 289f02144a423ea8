// A group for each axis of a mesh, on each of a worker's two lanes.
#pragma once

#include <array>
#include <vector>

#include <dlpar/comm/group.hpp>
#include <dlpar/comm/mesh.hpp>
#include <dlpar/comm/transport/membership.hpp>

namespace dlpar::detail {

class MeshGroups {
 public:
  /// All of `world` must make one at the same place. The lanes' streams are null on the host.
  MeshGroups(Group& world, const Mesh& mesh, std::array<DeviceStream*, 2> streams) {
    Membership& all = world.membership();
    for (const Axis axis : {Axis::world, Axis::workers, Axis::tensor, Axis::replica}) {
      const auto [first, count, stride] = mesh.along(axis);
      const Range ranks{first, first + Index{count - 1} * stride + 1};
      for (const Lane lane : {Lane::main, Lane::background}) {
        const std::uint64_t id = all.next_id();
        const bool is_world = lane == Lane::main && count == world.size();
        groups_.emplace_back(is_world ? all.alias() : all.part(ranks, lane, id, stride));
        groups_.back().use(streams.at(static_cast<int>(lane)));
      }
    }
  }

  Group& on(Axis axis, Lane lane = Lane::main) {
    return groups_[2 * static_cast<int>(axis) + static_cast<int>(lane)];
  }

 private:
  std::vector<Group> groups_;
};

}  // namespace dlpar::detail
