#pragma once

#include <utility>

#include <dlpar/backend/any_backend.hpp>

namespace dlpar::detail {

/// Brings outputs to the host. From a device they come a batch late, so that it has the next one to
/// work on meanwhile.
class OutputReader {
 public:
  explicit OutputReader(AnyBackend& backend) : backend_(backend) {}

  /// `host` is filled by the next call of either.
  void read(const Buffer& outputs, const Buffer& host) {
    finish();
    backend_.request(outputs);
    awaited_ = host;
    if (!outputs.on_device) finish();
  }

  void finish() {
    const Buffer host = std::exchange(awaited_, {});
    if (host.count > 0)
      backend_.collect([&](const Buffer& arrived) { host.copy_from(arrived.data); });
  }

 private:
  AnyBackend& backend_;
  Buffer awaited_;
};

}  // namespace dlpar::detail
