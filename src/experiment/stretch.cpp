#include "experiment/stretch.h"

#include <algorithm>
#include <set>

#include "bundle/errors.h"
#include "bundle/files.h"
#include "os/files.h"

namespace opscope::experiment {
namespace {

bundle::Image describe_image(const bundle::OpenCl& cl, cl_mem handle, cl_mem_object_type type) {
  const auto size = [&](cl_uint which) { return cl.ask<size_t>("clGetImageInfo", handle, which); };
  const auto format = cl.ask<cl_image_format>("clGetImageInfo", handle, CL_IMAGE_FORMAT);
  return {type,
          format.image_channel_order,
          format.image_channel_data_type,
          size(CL_IMAGE_WIDTH),
          size(CL_IMAGE_HEIGHT),
          size(CL_IMAGE_DEPTH),
          size(CL_IMAGE_ARRAY_SIZE),
          size(CL_IMAGE_ROW_PITCH)};
}

std::string binary_of(const bundle::OpenCl& cl, cl_program program, cl_device_id device) {
  const auto devices = cl.ask<std::array<cl_device_id, 64>>("clGetProgramInfo", program, CL_PROGRAM_DEVICES);
  const auto sizes = cl.ask<std::array<size_t, 64>>("clGetProgramInfo", program, CL_PROGRAM_BINARY_SIZES);
  std::array<std::string, 64> binaries;
  std::array<char*, 64> places{};
  for (size_t i = 0; i < sizes.size(); ++i) places[i] = binaries[i].assign(sizes[i], '\0').data();
  OPSCOPE_CHECK(cl, clGetProgramInfo, program, CL_PROGRAM_BINARIES, sizeof places, places.data(), nullptr);
  const auto position = static_cast<size_t>(std::ranges::find(devices, device) - devices.begin());
  if (position == devices.size() || sizes[position] == 0)
    bundle::fail("the driver gives neither a program's source nor its binary");
  return binaries[position];
}

}  // namespace

Stretch::Stretch(const bundle::OpenCl& cl, const std::string& folder) : cl_(cl) {
  bundle_.folder = folder;
  os::create_private_folder(bundle_.folder);
  for (const char* part : bundle::kSubfolders) {
    if (!os::create_private_folder(bundle_.folder / part))
      bundle::fail("another process of this run has begun to write in ", folder);
  }
  os::create_private_file(bundle_.folder / bundle::kUnfinishedMarkName, "");
}

std::string Stretch::unused_id(const std::string& wanted) {
  const int uses = ++ids_[wanted];
  return uses == 1 ? wanted : bundle::concat(wanted, "-", uses);
}

// Memories and programs are never released, so that no other object gets their handle.
size_t Stretch::add_memory(cl_mem handle, const std::string& name) {
  if (const auto found = memories_.find(handle); found != memories_.end()) return found->second;
  OPSCOPE_CHECK(cl_, clRetainMemObject, handle);
  bundle::Memory memory;
  memory.bytes = cl_.ask<size_t>("clGetMemObjectInfo", handle, CL_MEM_SIZE);
  cl_mem parent = cl_.ask<cl_mem>("clGetMemObjectInfo", handle, CL_MEM_ASSOCIATED_MEMOBJECT);
  if (const auto type = cl_.ask<cl_mem_object_type>("clGetMemObjectInfo", handle, CL_MEM_TYPE);
      type == CL_MEM_OBJECT_BUFFER) {
    memory.offset = cl_.ask<size_t>("clGetMemObjectInfo", handle, CL_MEM_OFFSET);
  } else {
    memory.image = describe_image(cl_, handle, type);
    parent = parent ? parent : cl_.ask<cl_mem>("clGetImageInfo", handle, CL_IMAGE_BUFFER);
    if (!parent || type != CL_MEM_OBJECT_IMAGE2D) memory.image->row_pitch = 0;
    const std::array<size_t, 3> region = region_of(*memory.image);
    memory.bytes = region[0] * region[1] * region[2] * cl_.ask<size_t>("clGetImageInfo", handle, CL_IMAGE_ELEMENT_SIZE);
  }
  if (parent) memory.parent = bundle_.memory[add_memory(parent, "whole")].id;
  if (!parent && (memory_bytes_ += memory.bytes) > bundle::kMaxBundleBytes)
    bundle::fail("the selected launches use more than ", bundle::kMaxBundleBytes >> 30, " GiB; select fewer");
  if (bundle_.memory.size() == bundle::kMaxSteps) bundle::fail("the selected launches use too many buffers");
  memory.id = unused_id(name.empty() ? "memory" : name);
  if (!parent) storages_[bundle_.memory.size()].handle = handle;
  bundle_.memory.push_back(memory);
  return memories_[handle] = bundle_.memory.size() - 1;
}

size_t Stretch::storage_of(size_t memory) const {
  const std::string& parent = bundle_.memory[memory].parent;
  return parent.empty() ? memory : storage_of(&bundle_.find_memory(parent, "a view") - bundle_.memory.data());
}

std::string Stretch::add_program(cl_program handle, cl_device_id device) {
  if (const auto found = programs_.find(handle); found != programs_.end()) return found->second;
  OPSCOPE_CHECK(cl_, clRetainProgram, handle);
  bundle::Program program{
      unused_id("program"), {}, {}, cl_.ask_text("clGetProgramBuildInfo", handle, device, CL_PROGRAM_BUILD_OPTIONS)};
  if (const size_t at = program.options.rfind(kArgumentNamesOption.substr(1)); at != std::string::npos)
    program.options.erase(at - (at > 0 ? 1 : 0), kArgumentNamesOption.size());
  const std::string source = cl_.ask_text("clGetProgramInfo", handle, CL_PROGRAM_SOURCE);
  const std::string contents = source.empty() ? binary_of(cl_, handle, device) : source;
  const bundle::File file = add_file(bundle_, "programs/" + program.id + (source.empty() ? ".bin" : ".cl"), contents);
  // A source is there to be edited, so it has no checksum.
  source.empty() ? program.binary = file : program.source = {file.path, ""};
  file_bytes_ += contents.size();
  bundle_.programs.push_back(program);
  return programs_[handle] = program.id;
}

bundle::Argument Stretch::describe(cl_kernel kernel, cl_uint index, const GivenArgument& given) {
  using Kind = bundle::Argument::Kind;
  bundle::Argument argument;
  argument.name = cl_.ask_text("clGetKernelArgInfo", kernel, index, CL_KERNEL_ARG_NAME);
  argument.type = cl_.ask_text("clGetKernelArgInfo", kernel, index, CL_KERNEL_ARG_TYPE_NAME);
  const cl_uint space = argument.type.empty()
                            ? 0
                            : cl_.ask<cl_uint>("clGetKernelArgInfo", kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER);
  const bool is_buffer = space == CL_KERNEL_ARG_ADDRESS_GLOBAL || space == CL_KERNEL_ARG_ADDRESS_CONSTANT;
  if (given.memory && (is_buffer || space == 0 || argument.type.starts_with("image"))) {
    argument.kind = Kind::kMemory;
    argument.memory = bundle_.memory[add_memory(given.memory, argument.name)].id;
  } else if (given.sampler) {
    argument.kind = Kind::kSampler;
    for (const cl_uint which : {CL_SAMPLER_NORMALIZED_COORDS, CL_SAMPLER_ADDRESSING_MODE, CL_SAMPLER_FILTER_MODE})
      argument.sampler.push_back(cl_.ask<cl_uint>("clGetSamplerInfo", given.sampler, which));
  } else if (is_buffer) {
    if (given.value.find_first_not_of('\0') != std::string::npos)
      bundle::fail("the buffer '", argument.name, "' was made by an extension that opscope does not know");
    argument.kind = Kind::kMemory;
  } else if (given.value.empty()) {
    argument.kind = Kind::kLocal;
    argument.local_bytes = given.bytes;
  } else {
    argument.value = given.value;
  }
  return argument;
}

bundle::File Stretch::add_data(const std::string& name, const std::string& contents) {
  if ((file_bytes_ += contents.size()) > 2 * bundle::kMaxBundleBytes)
    bundle::fail("its files would take more than ", bundle::kMaxBundleBytes >> 29, " GiB; select fewer launches");
  return add_file(bundle_, "data/" + name + ".bin", contents);
}

void Stretch::add_step(const QueuedCall& call, bundle::Step step, const std::vector<std::string>& reached) {
  std::set<size_t> positions;
  for (const std::string& id : reached)
    positions.insert(storage_of(&bundle_.find_memory(id, "") - bundle_.memory.data()));
  if (!call.waits.empty())
    OPSCOPE_CHECK(cl_, clWaitForEvents, static_cast<cl_uint>(call.waits.size()), call.waits.data());
  OPSCOPE_CHECK(cl_, clFinish, call.queue);
  for (const size_t position : positions) {
    bundle::Memory& memory = bundle_.memory[position];
    Storage& storage = storages_[position];
    std::string contents = cl_.read(call.queue, storage.handle, memory);
    if (storage.contents.empty()) {
      storage.first_checksum = bundle::checksum_of(contents);
      if (contents.find_first_not_of('\0') != std::string::npos) memory.initial = add_data(memory.id, contents);
    } else if (contents != storage.contents) {
      bundle::Step& write = bundle_.steps.emplace_back();
      write.kind = bundle::Step::Kind::kWrite;
      write.id = unused_id("write-" + memory.id);
      write.target = memory.id;
      write.data = add_data(write.id, contents);
    }
    storage.contents = std::move(contents);
  }
  if (!call.run()) return;
  OPSCOPE_CHECK(cl_, clFinish, call.queue);
  for (const size_t position : positions) {
    std::string contents = cl_.read(call.queue, storages_[position].handle, bundle_.memory[position]);
    if (contents != storages_[position].contents) bundle_.output = bundle_.memory[position].id;
    storages_[position].contents = std::move(contents);
  }
  // Steps and memories are named apart.
  step.id = unused_id(" " + step.id).substr(1);
  bundle_.steps.push_back(std::move(step));
}

void Stretch::add_launch(const QueuedCall& call, cl_kernel kernel, bundle::Step step,
                         const std::map<cl_uint, GivenArgument>& arguments) {
  cl_device_id device = cl_.ask<cl_device_id>("clGetCommandQueueInfo", call.queue, CL_QUEUE_DEVICE);
  bundle_.device = cl_.ask_text("clGetDeviceInfo", device, CL_DEVICE_NAME);
  bundle_.driver = cl_.ask_text("clGetDeviceInfo", device, CL_DRIVER_VERSION);
  step.id = step.kernel;
  step.program = add_program(cl_.ask<cl_program>("clGetKernelInfo", kernel, CL_KERNEL_PROGRAM), device);
  std::vector<std::string> reached;
  for (cl_uint i = 0; i < cl_.ask<cl_uint>("clGetKernelInfo", kernel, CL_KERNEL_NUM_ARGS); ++i) {
    if (!arguments.contains(i))
      bundle::fail("argument ", i, " of ", step.kernel,
                   " is shared virtual memory, which a bundle cannot hold, or unset");
    const bundle::Argument& argument = step.arguments.emplace_back(describe(kernel, i, arguments.at(i)));
    if (!argument.memory.empty()) reached.push_back(argument.memory);
  }
  add_step(call, std::move(step), reached);
}

void Stretch::add_copy(const QueuedCall& call, cl_mem source, cl_mem target, bundle::Step step) {
  step.kind = bundle::Step::Kind::kCopy;
  step.source = bundle_.memory[add_memory(source, "")].id;
  step.target = bundle_.memory[add_memory(target, "")].id;
  step.id = "copy-" + step.source;
  add_step(call, step, {step.source, step.target});
}

// A step may bring a write for each of its arguments.
bool Stretch::is_full() const { return bundle_.steps.size() + 128 > bundle::kMaxSteps; }

Stretch::Saved Stretch::save() {
  for (const auto& [position, storage] : storages_) {
    bundle::Memory& memory = bundle_.memory[position];
    if (bundle::checksum_of(storage.contents) != storage.first_checksum)
      memory.expected = add_data(memory.id + ".expected", storage.contents);
  }
  check(bundle_);
  save_manifest(bundle_);
  std::filesystem::remove(bundle_.folder / bundle::kUnfinishedMarkName);
  const auto launches = std::ranges::count(bundle_.steps, bundle::Step::Kind::kLaunch, &bundle::Step::kind);
  return {bundle_.folder, file_bytes_, static_cast<uint32_t>(launches)};
}

}  // namespace opscope::experiment
