#pragma once

#include <dlpar/comm/collectives/native.hpp>
#include <dlpar/comm/transport/membership.hpp>
#include <dlpar/core/compiled.hpp>

namespace dlpar {

DLPAR_INLINE void Native::run_on_wire(Group& group, const detail::NativeCall& call) {
  // MPI checks nothing, and cannot tell whom it waits for. Our own messages do both.
  group.meet();
  group.flush();
  detail::Membership& self = group.membership();
  const auto run_on = [&](const Buffer& host) {
    detail::NativeCall native = call;
    native.values = host;
    self.endpoint.job().wire()->run_native(self.members, native, [&](FunctionRef<bool()> done) {
      self.endpoint.wait_for_transfer(self.members[group.neighbour(1)], done);
    });
  };
  if (!call.values.on_device) return run_on(call.values);
  detail::DevicePort& port = self.endpoint.port();
  const Buffer host = port.stage(call.values);
  run_on(host);
  port.copy(call.values, host.data);  // Queued before anything else is staged there.
}

}  // namespace dlpar
