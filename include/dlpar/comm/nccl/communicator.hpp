// An NCCL communicator whose every wait has an end. Its calls do not block, and a thread watches
// its kernels, which would wait for a lost peer for ever.
#pragma once

#include <nccl.h>

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include <dlpar/backend/cuda/stream.hpp>
#include <dlpar/comm/transport/job.hpp>
#include <dlpar/core/watchdog.hpp>

namespace dlpar::detail::gpu {

inline std::string nccl_error_text(ncclResult_t status) {
  return text("NCCL: ", ncclGetErrorString(status),
              status == ncclInvalidUsage ? "; it needs a device for each rank" : "");
}

class NcclCommunicator {
 public:
  using Call = FunctionRef<ncclResult_t(ncclComm_t, cudaStream_t)>;

  /// Collective.
  NcclCommunicator(const Job& job, int device, const ncclUniqueId& id, int ranks, int rank)
      : job_(job), device_(device) {
    select(device);
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    finished_.reset(event);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    if (!settle(ncclCommInitRankConfig(&comm_, ranks, id, rank, &config))) throw CommError(reason_);
    watchdog_ = std::thread([this] { watch(); });
  }
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;
  ~NcclCommunicator() {
    {
      const std::lock_guard lock(mutex_);
      is_closing_ = true;
    }
    closing_.notify_one();
    watchdog_.join();
    cudaSetDevice(device_);
    if (comm_ != nullptr && job_.failed()) {
      ncclCommAbort(comm_);
    } else if (comm_ != nullptr && settle(ncclCommFinalize(comm_))) {
      const Turn turn(Turn::allocating);
      ncclCommDestroy(comm_);
    }
  }

  /// Returns when its kernels are queued.
  void launch(Stream& stream, Call call) {
    const std::lock_guard lock(mutex_);
    if (comm_ == nullptr || !settle(call(comm_, stream.handle()))) throw CommError(reason_);
    check(cudaEventRecord(finished_.get(), stream.handle()));
    running_for_.emplace();
  }

 private:
  struct Destroy {
    void operator()(cudaEvent_t event) const { cudaEventDestroy(event); }
  };

  /// Waits for the end of a call. Returns false if it has aborted instead.
  bool settle(ncclResult_t status) {
    for (Stopwatch waited; status != ncclSuccess; status = state()) {
      if (gives_up(status, waited.read())) return false;
      note_progress();
      std::this_thread::yield();
    }
    return true;
  }

  ncclResult_t state() const {
    ncclResult_t latest = ncclSuccess;
    const ncclResult_t asked = ncclCommGetAsyncError(comm_, &latest);
    return asked != ncclSuccess ? asked : latest;
  }

  /// On what has not finished after so long.
  bool gives_up(ncclResult_t status, Clock::duration waited) {
    if (status != ncclSuccess && status != ncclInProgress) {
      reason_ = nccl_error_text(status);
    } else if (job_.failed()) {
      reason_ = "NCCL was stopped, since the job has failed: " + message_of(job_.failure());
    } else if (waited >= job_.deadline()) {
      reason_ = text("NCCL waited for the other ranks until the deadline of ",
                     in_seconds(job_.deadline()), " s");
    } else {
      return false;
    }
    // First, so that nobody takes the end of its kernels for a success.
    if (running_for_) failure_.emplace(device_, reason_);
    if (comm_ != nullptr) ncclCommAbort(std::exchange(comm_, nullptr));
    running_for_.reset();
    return true;
  }

  void watch() {
    cudaSetDevice(device_);
    std::unique_lock lock(mutex_);
    while (!is_closing_ || running_for_) {
      closing_.wait_for(lock, Stopwatch::interval);
      if (!running_for_) continue;
      // An error of the device itself is for whoever waits for that.
      const bool has_finished = cudaEventQuery(finished_.get()) != cudaErrorNotReady;
      has_finished ? running_for_.reset() : void(gives_up(state(), running_for_->read()));
    }
  }

  const Job& job_;
  int device_;
  std::unique_ptr<CUevent_st, Destroy> finished_;  // the last collective
  ncclComm_t comm_ = nullptr;                      // null once it is aborted
  std::string reason_;                             // for that
  std::optional<DeviceFailure> failure_;
  std::optional<Stopwatch> running_for_;  // unless that is known to have finished
  std::mutex mutex_;
  std::condition_variable closing_;
  bool is_closing_ = false;
  std::thread watchdog_;
};

}  // namespace dlpar::detail::gpu
