#pragma once

#include <array>

#include <dlpar/backend/any_backend.hpp>
#include <dlpar/comm/collectives/any_communicator.hpp>
#include <dlpar/comm/mesh_groups.hpp>
#include <dlpar/runtime/trace.hpp>

namespace dlpar::detail {

/// What instructions run on. A model that only serves has just the main back end.
struct Lanes {
  AnyBackend& main;
  AnyBackend* background = nullptr;
  MeshGroups* groups = nullptr;
  Trace* trace = nullptr;

  AnyBackend& backend(Lane lane) const { return lane == Lane::main ? main : *background; }
  Group& group(Axis axis, Lane lane = Lane::main) const { return groups->on(axis, lane); }
};

}  // namespace dlpar::detail
