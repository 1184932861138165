// What the categories of Kineto, ONNX Runtime, ggml-opencl and opscope's own exports mean.
#include "read/traces/chrome_events.h"

#include <fmt/format.h>

#include <algorithm>

#include "read/input/cursor.h"
#include "read/op_names.h"
#include "read/traces/framework_ops.h"

namespace opscope::read {
namespace {

using Role = ChromeEvent::Role;

struct Context {
  const Json& event;
  const Json& args;
  std::string_view name;
  Importer& importer;
  ChromeEvent& out;

  model::StringId intern(std::string_view text) const { return importer.trace.strings.intern(text); }
  void is_on_device() const { importer.trace.tracks[out.span.track].on_device = true; }
  std::string device() const { return fmt::format("GPU{}", (args["device"] ? args["device"] : event["pid"]).text); }
  bool become(Role role, uint32_t subject) const {
    out.role = role;
    out.span.subject = subject;
    return true;
  }
};

bool ignored(const Context& /*c*/) { return false; }
bool task(const Context& c) { return c.become(Role::kTask, static_cast<uint32_t>(c.intern(c.name))); }
bool plain_op(const Context& c) {
  return c.become(Role::kOp, c.importer.group_of({{std::string(c.name.empty() ? "(unnamed)" : c.name)}}));
}

// Other tracers use these two categories of Kineto's as well.
bool profiler_span(const Context& c) { return c.name.starts_with("PyTorch Profiler") ? ignored(c) : plain_op(c); }
bool runtime_call(const Context& c) { return c.args["correlation"] ? task(c) : plain_op(c); }

bool device_task(const Context& c) {
  c.is_on_device();
  c.out.correlation.reset();
  return task(c);
}

bool graph(const Context& c) {
  c.out.tokens = static_cast<uint32_t>(count_of(c.args["tokens"]).value_or(0));
  return c.become(Role::kGraph, 0);
}

// PyTorch's profiler puts one of these around each step. Until 2022 it passed for an op.
bool is_profiler_step(const Context& c) { return c.name.starts_with("ProfilerStep#"); }
bool profiler_step(const Context& c) {
  c.out.phase = "ProfilerStep";
  return graph(c);
}

bool annotation(const Context& c) { return is_profiler_step(c) ? profiler_step(c) : task(c); }

bool torch_op(const Context& c) {
  if (is_profiler_step(c)) return profiler_step(c);
  OpFacts facts{{std::string(c.name)}, "CPU"};
  describe_torch_op(c.args, facts);
  return c.become(Role::kOp, c.importer.group_of(facts));
}

bool kernel(const Context& c) {
  model::Kernel launch{c.intern(c.name)};
  for (size_t axis = 0; axis < 3; ++axis) {
    const auto extent = [&](const std::string& key) {
      return static_cast<uint32_t>(
          count_of(c.args[key] ? c.args[key].at(axis) : c.args[key + "_" + "xyz"[axis]]).value_or(0));
    };
    launch.grid[axis] = extent("grid");
    launch.block[axis] = extent("block");
  }
  launch.registers = static_cast<int32_t>(count_of(c.args["registers per thread"]).value_or(-1));
  launch.shared_bytes = count_of(c.args["shared memory"]).value_or(-1);
  c.is_on_device();
  // Until the timeline is built, a kernel's parent is the op that it stands for if no other turns up.
  const std::string_view op = c.args["op_name"].text;
  OpFacts facts{{std::string(op.empty() ? "(no op)" : op)}, c.args["device"] ? c.device() : "GPU"};
  if (c.event["cat"].text == "OpenCL") facts = {ops_of_opencl_kernel(c.name), "OpenCL"};
  c.out.span.parent = c.importer.group_of(facts);
  return c.become(Role::kKernel, c.importer.kernel_of(launch));
}

bool copy(const Context& c) {
  const bool is_exported = static_cast<bool>(c.args["backend"]);
  if (c.args["device"]) c.is_on_device();
  std::vector<model::Copy>& copies = c.importer.trace.copies;
  copies.push_back({direction_in(c.name).value_or(model::Direction::kDeviceToDevice), c.intern(c.args["tensor"].text),
                    c.intern(is_exported        ? std::string(c.args["backend"].text)
                             : c.args["device"] ? c.device()
                                                : ""),
                    count_of(c.args["bytes"]).value_or(0)});
  return c.become(Role::kCopy, static_cast<uint32_t>(copies.size() - 1));
}

bool profiler_copy(const Context& c) { return c.name.starts_with("copy_") ? copy(c) : plain_op(c); }

bool onnx_session(const Context& c) {
  if (c.name.starts_with("model_loading")) c.out.phase = "load";
  if (c.name == "session_initialization") c.out.phase = "session set-up";
  if (c.name == "model_run") c.out.phase = "run";
  return c.name == "model_run" ? graph(c) : task(c);
}

// The fences around a node carry its op's name too, and are not calls.
bool onnx_node(const Context& c) {
  constexpr std::string_view kSuffix = "_kernel_time";
  if (!c.args["op_name"]) return plain_op(c);
  if (!c.name.ends_with(kSuffix)) return false;
  c.importer.add_format("onnxruntime");
  const std::string_view provider = c.args["provider"].text;
  OpFacts facts{{std::string(c.args["op_name"].text)},
                std::string(provider.substr(0, provider.find("ExecutionProvider")))};
  facts.result.name = c.name.substr(0, c.name.size() - kSuffix.size());
  describe_onnx_op(c.args, facts);
  const uint32_t group = c.importer.group_of(facts);
  if (const auto bytes = count_of(c.args["output_size"]))
    c.importer.trace.groups[group].stated_result_bytes = static_cast<double>(*bytes);
  return c.become(Role::kOp, group);
}

bool opencl_launch(const Context& c) { return c.event["tid"].text == "Device" ? kernel(c) : task(c); }

bool exported_op(const Context& c) {
  OpFacts facts{{std::string(c.name)}, std::string(c.args["backend"].text)};
  if (const auto ops = split_trimmed(c.name, "+"); ops.size() <= kMostFused && !c.args["dtype"])
    facts.ops.assign(ops.begin(), ops.end());
  facts.result.name = c.args["tensor"].text;
  facts.shape_label = c.args["shape"].text;
  for (const Json& name : c.args["kernels"].items) facts.kernels.push_back(c.importer.kernel_named(name.text));
  facts.stated_work = {c.intern(c.args["dtype"].text), 0, c.args["flops"].integer(),
                       c.args["bytes"].integer().value_or(0)};
  if (c.args["on_device"].text == "true") c.is_on_device();
  c.out.weight = weight_in(c.args);
  return c.become(Role::kExportedOp, c.importer.group_of(facts));
}

bool exported_nested_op(const Context& c) { return exported_op(c) && c.become(Role::kOp, c.out.span.subject); }

struct Category {
  std::string_view name;
  bool (*interpret)(const Context&);
  std::string_view format = {};
};

constexpr std::array kCategories = {
    Category{"cpu_op", torch_op, "kineto"},
    Category{"Operator", torch_op, "kineto"},
    Category{"kernel", kernel},
    Category{"Kernel", kernel},
    Category{"gpu_memcpy", copy, "kineto"},
    Category{"Memcpy", copy, "kineto"},
    Category{"gpu_memset", device_task, "kineto"},
    Category{"Memset", device_task, "kineto"},
    Category{"gpu_user_annotation", device_task},
    Category{"cuda_sync", device_task},
    Category{"cuda_runtime", task, "kineto"},
    Category{"cuda_driver", task},
    Category{"xpu_runtime", task},
    Category{"Runtime", runtime_call},
    Category{"user_annotation", annotation},
    Category{"python_function", task},
    Category{"overhead", task},
    Category{"Trace", profiler_span},
    Category{"Session", onnx_session},
    Category{"Node", onnx_node},
    Category{"OpenCL", opencl_launch, "opencl-trace"},
    Category{"copy", profiler_copy},
    Category{"opscope.op", exported_op, "opscope-chrome"},
    Category{"opscope.nested_op", exported_nested_op, "opscope-chrome"},
    Category{"opscope.kernel", kernel},
    Category{"opscope.copy", copy},
    Category{"opscope.graph", graph},
    Category{"opscope.split", ignored},
    Category{"opscope.call", ignored},
    Category{"opscope.request", ignored},
    Category{"opscope.wait", task},
    Category{"opscope.task", task},
};

}  // namespace

bool interpret_event(const Json& event, Importer& importer, ChromeEvent& interpreted) {
  const Json& args = event["args"];
  interpreted.correlation = args["correlation"].integer();
  interpreted.op_id = (args["External id"]   ? args["External id"]
                       : args["external id"] ? args["external id"]
                                             : args["op_id"])
                          .integer();
  const Context context{event, args, event["name"].text, importer, interpreted};
  const auto* category = std::ranges::find(kCategories, event["cat"].text, &Category::name);
  if (category == kCategories.end()) return plain_op(context);
  if (!category->format.empty()) importer.add_format(category->format);
  return category->interpret(context);
}

}  // namespace opscope::read
