#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "cli/options/reporting.h"
#include "cli/options/roofs.h"
#include "cli/output/terminal.h"
#include "flags/words.h"
#include "launch/inspect.h"
#include "launch/process_map.h"
#include "launch/recording.h"
#include "observe/observer.h"
#include "os/conventions.h"
#include "os/process.h"

namespace opscope::cli {
namespace {

using launch::Linkage;
using table::Table;

// People read the sentences. The table's rows are for programs.
Table make_table(std::string key, std::string title, const std::string& key_of_state) {
  Table table{std::move(key), std::move(title), {}, {}, {}};
  for (const std::string& column : {std::string("name"), key_of_state, std::string("advice")})
    table.columns.push_back({column, column, table::Unit::kText, table::Column::kDataOnly});
  return table;
}

struct Check {
  std::string name;
  std::string state;        // in a few words
  std::string sentence;     // the same for people
  std::string advice = {};  // whole sentences too
};

void add(Table& table, const Check& check) {
  table.rows.push_back({check.name, check.state, table::text_or_unknown(check.advice)});
  table.notes.push_back(check.sentence + (check.advice.empty() ? "" : " ") + check.advice);
}

// Of an error's message, which starts in lower case and has no full stop.
std::string as_sentence(std::string message) {
  if (!message.starts_with("kernel.")) message[0] = static_cast<char>(std::toupper(message[0]));
  return message + ".";
}

std::vector<std::string> devices_of(const device::DeviceApi& api) {
  std::vector<std::string> names;
  api.measure([&](const device::DeviceName& device) {
    names.push_back(device.name + (device.is_software ? " (software)" : ""));
    return false;
  });
  return names;
}

Check check_recorder() {
  try {
    const std::string path = launch::find_recorder().string();
    return {"recorder", path, "The recorder, which opscope loads into your program, is " + path + "."};
  } catch (const std::runtime_error& error) {
    return {"recorder", "missing", "Nothing can be recorded.", as_sentence(error.what())};
  }
}

Check check_attaching() {
  const std::string obstacle = launch::explain_ptrace_scope(launch::ptrace_scope(), os::is_superuser());
  if (obstacle.empty()) return {"attach", "allowed", "`opscope attach` can record a program that is already running."};
  return {"attach", launch::ptrace_scope() == launch::kNoPtrace ? "not available" : "restricted",
          "`opscope attach` cannot record a program that is already running.", as_sentence(obstacle)};
}

Check check_stacks() {
  const std::string obstacle = observe::obstacle_to_stacks();
  if (obstacle.empty())
    return {"stacks", "allowed", "Call stacks can be sampled, so `report --by function` can name the kernels."};
  return {"stacks", "not available", "Reports will name ops, but not the functions within them.", obstacle};
}

Check check_roofs() {
  if (!cached_roofs().empty())
    return {"roofs", "measured", "This machine's roofs, its top memory bandwidth and arithmetic rate, are measured."};
  return {"roofs", "not measured",
          "This machine's roofs, its top memory bandwidth and arithmetic rate, are not measured yet.",
          "Run `opscope peak` while the machine is idle."};
}

Table examine_machine(std::set<std::string_view>& apis_with_devices) {
  Table table = make_table("machine", "This machine", "state");
  for (const Check& check : {check_recorder(), check_attaching(), check_stacks(), check_roofs()}) add(table, check);
  for (const device::DeviceApi& api : device::kDeviceApis) {
    const std::string names = fmt::format("{}", fmt::join(devices_of(api), ", "));
    if (!names.empty()) apis_with_devices.insert(api.name);
    const std::string state = names.empty() ? "no device" : names;
    add(table, {std::string(api.name), state, fmt::format("{} finds {}.", api.name, state)});
  }
  return table;
}

bool can_record(const launch::ProgramFacts& program) {
  if (program.linkage == Linkage::kLinkedIn) return !program.is_foreign;
  return !program.is_foreign && !program.is_fully_static && !program.is_privileged &&
         program.linkage != Linkage::kStripped;
}

constexpr std::string_view kLinkIt =
    "link the CMake target opscope::recorder into it, or build it with -DBUILD_SHARED_LIBS=ON";

Check check_ggml(const launch::ProgramFacts& program) {
  switch (program.linkage) {
    case Linkage::kShared:
      return {"ggml", "shared: hooked through its import tables", "It loads ggml as a shared library."};
    case Linkage::kLinkedIn:
      return {"ggml", "static, with the recorder linked in", "It has both ggml and opscope's recorder linked in."};
    case Linkage::kStripped:
      return {"ggml", "static and stripped: not recorded",
              "It has ggml linked in and its symbols stripped, so opscope cannot find ggml's functions.",
              fmt::format("Keep its symbols, {}.", kLinkIt)};
    case Linkage::kOllama:
      return {"ggml", "Ollama: ops and weights are recorded through its backends' libraries",
              "It is Ollama. opscope sees its ops, weights and requests, but not how long a request waits for a slot.",
              "Run `opscope run -- ollama serve`, or attach to the process `ollama runner`."};
    case Linkage::kSymbols:
      return {"ggml", program.is_fully_static ? "static, with symbols" : "static, with symbols: hooked at its entries",
              "It has ggml linked in, with the symbols by which opscope finds ggml's functions."};
    case Linkage::kUnknown: break;
  }
  return {"ggml", "not linked", "It does not link ggml.",
          program.uses_api || program.uses_opencl
              ? ""
              : "If it loads ggml later, as Python does, or starts a program that has ggml, that is recorded."};
}

Table examine_program(const launch::ProgramFacts& program) {
  Table table = make_table("program", "The program", "state");
  add(table, {"path", program.path,
              fmt::format("opscope {} record {}.", can_record(program) ? "can" : "cannot", program.path)});
  add(table, check_ggml(program));
  if (program.uses_api) add(table, {"C API", "in use", "It reports its own work through opscope's C API."});
  if (program.is_foreign)
    add(table, {"processor", "another kind", "It was built for another kind of processor.",
                "Record it on its own machine, for example with `opscope run --prefix 'ssh box'`."});
  if (program.linkage != Linkage::kLinkedIn && program.is_fully_static)
    add(table, {"loader", "none, so nothing can be preloaded", "It is fully static, so it cannot load the recorder.",
                as_sentence(std::string(kLinkIt))});
  if (program.linkage != Linkage::kLinkedIn && program.is_privileged)
    add(table, {"privileges", "set-user-ID, so nothing is preloaded",
                "It has the set-user-ID or set-group-ID bit, so the system will not load the recorder into it.",
                "Run a copy without that bit."});
  if (!program.missing_libraries.empty()) {
    const std::string missing = fmt::format("{}", fmt::join(program.missing_libraries, ", "));
    add(table,
        {"libraries", missing + " not found", "It will not start, because the system cannot find " + missing + ".",
         fmt::format("Add the folder to {}.", os::kLibraryPathVariable)});
  }
  return table;
}

struct BackendMethod {
  std::string_view file;  // as in libggml-FILE.so
  std::string_view name;
  std::string_view method;  // completes "opscope times"
  std::string_view advice = {};
  bool needs_device = false;
};
constexpr std::array kMethods = {
    BackendMethod{"cpu", "CPU", "every op of a sample of the graphs, by the host's clock",
                  "With --cpu every, it times all graphs and threads."},
    BackendMethod{"blas", "BLAS", "every op, by the host's clock"},
    BackendMethod{"zendnn", "ZenDNN", "every op, by the host's clock"},
    BackendMethod{"cuda", "CUDA", "every op of a sample of the graphs, by the GPU's clock",
                  "With --gpu exact, it times each kernel, if NVIDIA's CUPTI is installed.", true},
    BackendMethod{"vulkan", "Vulkan", "every op of a sample of the graphs, by the GPU's clock",
                  "With --gpu exact, it keeps ops from overlapping.", true},
    BackendMethod{"opencl", "OpenCL", "every kernel and transfer, by the device's clock", "", true},
};

Check check_backend(const std::string& file, const std::set<std::string_view>& apis_with_devices) {
  constexpr const char* kCoarse = "splits and copies";
  if (file == "others")
    return {file, kCoarse, "On other backends, opscope times whole graphs and copies, but no ops.",
            "With --step, it times the ops of HIP, MUSA, SYCL and RPC too."};
  const auto* known = std::ranges::find(kMethods, file, &BackendMethod::file);
  if (known == kMethods.end())
    return {file, kCoarse, fmt::format("On the backend {}, opscope times whole graphs and copies, but no ops.", file),
            base::is_among(file, {"hip", "musa", "sycl", "rpc", "zdnn"}) ? "With --step, it times the ops too." : ""};
  const std::string name(known->name);
  if (known->needs_device && !apis_with_devices.contains(known->name))
    return {name, "nothing: there is no device here", "On " + name + ", nothing can run, since there is no device."};
  return {name, std::string(known->method), fmt::format("On {}, opscope times {}.", name, known->method),
          std::string(known->advice)};
}

Table list_backends(const std::set<std::string>& backends, const std::set<std::string_view>& apis_with_devices) {
  Table table = make_table("backends", "What is timed", "method");
  for (const std::string& backend : backends) add(table, check_backend(backend, apis_with_devices));
  return table;
}

}  // namespace

Command doctor_command() {
  static std::string format = "text";
  static std::vector<std::string> command_line;
  Command command{"doctor",
                  "Say what can be recorded here, by which method, and what would improve it",
                  "[OPTIONS] [-- PROGRAM]",
                  {format_option(format)},
                  {},
                  {}};
  command.program = &command_line;
  command.examples = {{"opscope doctor -- sd-cli", "Looks at the program's files, and does not run it"}};
  command.run = [] {
    table::Report report;
    report.heading = {"opscope doctor"};
    std::set<std::string> backends = {"cpu", "blas", "cuda", "vulkan", "opencl", "others"};
    std::set<std::string_view> apis_with_devices;
    report.tables = {examine_machine(apis_with_devices)};
    if (!command_line.empty()) {
      const launch::ProgramFacts program = launch::inspect_program(command_line[0]);
      report.tables.push_back(examine_program(program));
      report.summary = {{"recordable", can_record(program)}};
      backends = program.backends;
      if (program.uses_opencl) backends.insert("opencl");
      if (!can_record(program)) backends.clear();
    }
    report.tables.push_back(list_backends(backends, apis_with_devices));
    print(stdout, render(report, format, stdout));
    return kSuccess;
  };
  return command;
}

}  // namespace opscope::cli
