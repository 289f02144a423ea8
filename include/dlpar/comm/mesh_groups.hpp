// A group for each axis of a mesh, on each of a worker's two lanes.
#pragma once

#include <array>
#include <map>
#include <span>
#include <vector>

#include <dlpar/comm/group.hpp>
#include <dlpar/comm/mesh.hpp>
#include <dlpar/comm/transport/membership.hpp>

namespace dlpar::detail {

class MeshGroups {
 public:
  /// All of `world` must make one at the same place. The lanes' streams are null on the host.
  MeshGroups(Group& world, const Mesh& mesh, std::array<DeviceStream*, 2> streams)
      : stream_(streams[0]) {
    Membership& all = world.membership();
    all.endpoint.job().note_segments(all.members, mesh.segments);
    for (int axis = 0; axis <= static_cast<int>(Axis::pipeline); ++axis) {
      const auto [first, count, stride] = mesh.along(static_cast<Axis>(axis));
      const Range ranks{first, first + Index{count - 1} * stride + 1};
      for (const Lane lane : {Lane::main, Lane::background}) {
        const std::uint64_t id = all.next_id();
        const bool is_world = lane == Lane::main && count == world.size();
        groups_.emplace_back(is_world ? all.alias() : all.part(ranks, lane, id, stride));
        groups_.back().use(streams.at(static_cast<int>(lane)));
      }
    }
    among_id_ = all.next_id();
  }

  Group& on(Axis axis, Lane lane = Lane::main) {
    return groups_[2 * static_cast<int>(axis) + static_cast<int>(lane)];
  }

  /// The ranks at this one's place in those segments, of which its own is one. It is on the main
  /// lane, and is made without a message when it is first asked for.
  Group& among(std::span<const int> segments) {
    std::uint64_t id = among_id_;
    for (const int segment : segments) id = Random(id).bits(segment);
    if (const auto known = among_.find(id); known != among_.end()) return known->second;
    const Membership& pipeline = on(Axis::pipeline).membership();
    std::vector<Address> members;
    for (const int segment : segments) members.push_back(pipeline.members[segment]);
    Group& group = among_.emplace(id, Membership(pipeline.endpoint, members, id)).first->second;
    group.use(stream_);
    return group;
  }

 private:
  DeviceStream* stream_;
  std::vector<Group> groups_;
  std::uint64_t among_id_ = 0;
  std::map<std::uint64_t, Group> among_;  // by their ids
};

}  // namespace dlpar::detail
