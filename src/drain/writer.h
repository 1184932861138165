// Moves the records of a region's processes to the capture. It runs in a process of the launcher's, or in a thread of
// a recorder that has no launcher.
#pragma once

#include <memory>

#include "drain/process_writer.h"

namespace opscope::drain {

class Writer {
 public:
  // `append` adds a chunk to the capture, and returns 0 or an errno.
  Writer(Region& region, std::function<int(capture::Bytes)> append);

  // Takes up new processes, writes what all have recorded, and frees the places of those that are gone.
  void flush(std::span<const Observed> observed = {});
  // Until the next flush is due, or a process asks for one.
  void wait();
  // Has every window close as if its time were up.
  void end_windows();
  // Tells the processes that nothing more will be written, so that none records or waits in vain.
  void stop();

  bool has_open_window() const;
  // The errno that has made writing impossible, or 0.
  int error() const { return error_; }

  // Is told of each new process, while that is sure to be alive unless it was killed.
  std::function<void(const ProcessSetup&)> on_process;

 private:
  void look_for_start_signal();
  void take_up(uint32_t slot_index);
  void retire(uint32_t slot_index);

  Region& region_;
  std::function<int(capture::Bytes)> append_;
  ChunkSink sink_;
  std::array<std::unique_ptr<ProcessWriter>, kMaxProcesses> processes_;
  uint32_t wakeups_seen_ = 0;
  int error_ = 0;
};

}  // namespace opscope::drain
