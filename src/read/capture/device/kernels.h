// Stores each distinct kernel of a process once.
#pragma once

#include <map>
#include <unordered_map>

#include "capture/device_records.h"
#include "model/trace.h"

namespace opscope::read {

class KernelStore {
 public:
  explicit KernelStore(model::Trace& trace) : trace_(trace) {}

  // `symbol` must outlive the store.
  uint32_t intern(std::string_view symbol, capture::Dimensions grid, capture::Dimensions block, int32_t registers,
                  int64_t shared_bytes);

 private:
  model::Trace& trace_;
  std::unordered_map<std::string_view, model::StringId> names_;
  std::map<std::tuple<model::StringId, capture::Dimensions, capture::Dimensions, int32_t, int64_t>, uint32_t> kernels_;
};

}  // namespace opscope::read
