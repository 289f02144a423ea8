// Watches the workers of one process. `launch` cannot return before they do, so without this one
// that is stuck would hold up the process for ever, and its job's failure would never be told.
#pragma once

#include <vector>

#include <dlpar/comm/transport/job.hpp>
#include <dlpar/core/watchdog.hpp>

namespace dlpar::detail {

class Supervisor {
 public:
  explicit Supervisor(Job& job) : job_(job), workers_(job.local_ranks()) {}

  Pulse& pulse_of(int rank) { return workers_[rank - job_.first_rank()].pulse; }

  /// For `run_watched`. A worker's own work may take any time while the job is sound, and again
  /// once the worker has been told that it is not.
  void look() {
    const Clock::duration limit = with_grace(job_.deadline());
    int rank = job_.first_rank();
    for (Worker& worker : workers_) {
      const Mailbox& mailbox = job_.mailbox({rank, Lane::main});
      const bool on_disk = worker.pulse.is_in_file_call();
      const bool awaited = job_.failed() && !mailbox.left && !mailbox.knows_of_failure;
      if (!on_disk && !awaited) {
        worker.silence = {};
      } else if (worker.silence.of(worker.pulse) > limit) {
        end_process(on_disk
                        ? worker.pulse.complaint("the disk", limit)
                        : text("rank ", rank, " is stuck, and has not returned ", in_seconds(limit),
                               " s after the job failed: ", message_of(job_.failure())));
      }
      ++rank;
    }
  }

 private:
  struct alignas(64) Worker {
    Pulse pulse;
    Silence silence;
  };

  Job& job_;
  std::vector<Worker> workers_;
};

}  // namespace dlpar::detail
