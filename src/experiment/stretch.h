// A bundle in the making. Failures throw.
//
// Each step runs alone, and all that it can reach is read before and after. What has changed in between is the
// program's doing, by whatever call or mapping, and becomes a step that writes it.
#pragma once

#include <functional>
#include <span>

#include "bundle/opencl.h"

namespace opscope::experiment {

constexpr std::string_view kArgumentNamesOption = " -cl-kernel-arg-info";

struct GivenArgument {
  std::string value;  // empty for local memory or a null buffer
  size_t bytes = 0;
  cl_mem memory = nullptr;
  cl_sampler sampler = nullptr;
};

struct QueuedCall {
  cl_command_queue queue;
  std::span<const cl_event> waits;
  std::function<bool()> run;  // false if the driver refused
};

class Stretch {
 public:
  struct Saved {
    std::string folder;
    uint64_t bytes = 0;
    uint32_t launches = 0;
  };

  Stretch(const bundle::OpenCl& cl, const std::string& folder);

  // The step has its kernel's name and its sizes.
  void add_launch(const QueuedCall& call, cl_kernel kernel, bundle::Step step,
                  const std::map<cl_uint, GivenArgument>& arguments);
  // The step has its offsets and its length.
  void add_copy(const QueuedCall& call, cl_mem source, cl_mem target, bundle::Step step);
  bool is_full() const;
  // Makes no OpenCL call, so it may run as the program exits.
  Saved save();

 private:
  struct Storage {
    cl_mem handle = nullptr;
    std::string contents;  // after the latest step
    std::string first_checksum;
  };

  std::string unused_id(const std::string& wanted);
  size_t add_memory(cl_mem handle, const std::string& name);
  size_t storage_of(size_t memory) const;
  std::string add_program(cl_program handle, cl_device_id device);
  bundle::Argument describe(cl_kernel kernel, cl_uint index, const GivenArgument& given);
  bundle::File add_data(const std::string& name, const std::string& contents);
  void add_step(const QueuedCall& call, bundle::Step step, const std::vector<std::string>& reached);

  const bundle::OpenCl& cl_;
  bundle::Bundle bundle_;
  std::map<cl_mem, size_t> memories_;
  std::map<size_t, Storage> storages_;  // by position in the bundle
  std::map<cl_program, std::string> programs_;
  std::map<std::string, int> ids_;
  uint64_t file_bytes_ = 0;
  uint64_t memory_bytes_ = 0;
};

}  // namespace opscope::experiment
