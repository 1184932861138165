// Runs a bundle's steps on a device of this machine. Failures throw.
#pragma once

#include "bundle/opencl.h"

namespace opscope::bundle {

enum class Finish : uint8_t { kNever, kAtEnd, kEachStep };

class Player {
 public:
  // Takes the first device whose name contains `device`; if that is empty, the bundle's own, or else the first.
  // Changes to the bundle's scalars and sizes count from the next run.
  Player(const Bundle& bundle, const std::string& device);

  const std::string& device_name() const { return device_name_; }
  // What the memory holds at the start of each run. The rest of it keeps the bundle's data.
  void set_input(const Memory& memory, std::string_view bytes);
  // Puts every memory back to its start.
  void reset();
  // Returns each step's time on the device, in nanoseconds.
  std::vector<int64_t> run(const std::vector<size_t>& order, Finish finish);
  std::string read(const Memory& memory) const;

 private:
  template <class Object>
  Object own(const char* release, std::string_view what, Object object);
  void choose_device(const std::string& wanted);
  cl_program build(const Program& program);
  cl_mem create(const Memory& memory);
  cl_mem handle_of(const std::string& id) const;
  cl_event write(const Memory& memory, const std::string& bytes);
  void set_arguments(cl_kernel kernel, const Step& step);
  cl_event enqueue(size_t position);

  const Bundle& bundle_;
  OpenCl cl_{"libOpenCL.so.1", "libOpenCL.so", "OpenCL.dll"};
  std::vector<std::shared_ptr<void>> owned_;
  cl_int error_ = CL_SUCCESS;
  cl_device_id device_ = nullptr;
  std::string device_name_;
  cl_context context_ = nullptr;
  cl_command_queue queue_ = nullptr;
  std::map<std::string, cl_mem> handles_;
  std::map<std::string, std::string> starts_;
  std::map<std::vector<uint64_t>, cl_sampler> samplers_;
  std::vector<cl_kernel> kernels_;  // by step, as are the writes
  std::vector<std::string> writes_;
};

}  // namespace opscope::bundle
