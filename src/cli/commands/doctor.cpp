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
#include "os/conventions.h"
#include "os/process.h"

namespace opscope::cli {
namespace {

using launch::Linkage;
using table::Table;

// Advice is too long for a column, so people get it below the table.
Table make_table(std::string key, std::string title, const std::string& first, const std::string& second) {
  return {std::move(key),
          std::move(title),
          {{"name", first}, {second, second}, {"advice", "", table::Unit::kText, table::Column::kDataOnly}},
          {},
          {}};
}

void add_row(Table& table, const std::string& name, const std::string& state, const std::string& advice = "") {
  table.rows.push_back({name, state, table::text_or_unknown(advice)});
  if (!advice.empty()) table.notes.push_back(name + ": " + advice + ".");
}

std::vector<std::string> devices_of(const device::DeviceApi& api) {
  std::vector<std::string> names;
  api.measure([&](const device::DeviceName& device) {
    names.push_back(device.name + (device.is_software ? " (software)" : ""));
    return false;
  });
  return names;
}

Table examine_machine(std::set<std::string_view>& apis_with_devices) {
  Table table = make_table("machine", "This machine", "check", "state");
  try {
    add_row(table, "recorder", launch::find_recorder().string());
  } catch (const std::runtime_error& error) {
    add_row(table, "recorder", "missing", error.what());
  }
  const std::string obstacle = launch::explain_ptrace_scope(launch::ptrace_scope(), os::is_superuser());
  add_row(table, "attach",
          obstacle.empty()                              ? "allowed"
          : launch::ptrace_scope() == launch::kNoPtrace ? "not available"
                                                        : "restricted",
          obstacle);
  const bool has_roofs = !cached_roofs().empty();
  add_row(table, "roofs", has_roofs ? "measured" : "not measured",
          has_roofs ? "" : "run `opscope peak` while the machine is idle");
  for (const device::DeviceApi& api : device::kDeviceApis) {
    const std::vector<std::string> names = devices_of(api);
    if (!names.empty()) apis_with_devices.insert(api.name);
    add_row(table, std::string(api.name), names.empty() ? "no device" : fmt::format("{}", fmt::join(names, ", ")));
  }
  return table;
}

bool can_record(const launch::ProgramFacts& program) {
  if (program.linkage == Linkage::kLinkedIn) return !program.is_foreign;
  return !program.is_foreign && !program.is_fully_static && !program.is_privileged &&
         program.linkage != Linkage::kStripped;
}

Table examine_program(const launch::ProgramFacts& program) {
  constexpr const char* kLinkIt =
      "link the CMake target opscope::recorder into it, or build it with -DBUILD_SHARED_LIBS=ON";
  Table table = make_table("program", "The program", "check", "state");
  add_row(table, "path", program.path);
  switch (program.linkage) {
    case Linkage::kShared: add_row(table, "ggml", "shared: hooked through its import tables"); break;
    case Linkage::kLinkedIn: add_row(table, "ggml", "static, with the recorder linked in"); break;
    case Linkage::kStripped:
      add_row(table, "ggml", "static and stripped: not recorded", std::string("keep its symbols, ") + kLinkIt);
      break;
    case Linkage::kOllama:
      add_row(table, "ggml", "Ollama: ops and weights are recorded through its backends' libraries",
              "its own llama.cpp and scheduler are stripped, so requests come from its graphs, without their wait for "
              "a slot. Run `opscope run "
              "-- ollama serve`, or attach to the process `ollama runner`");
      break;
    case Linkage::kSymbols:
      add_row(table, "ggml",
              program.is_fully_static ? "static, with symbols" : "static, with symbols: hooked at its entries");
      break;
    case Linkage::kUnknown:
      add_row(table, "ggml", "not linked",
              program.uses_api || program.uses_opencl ? ""
                                                      : "one that it loads later, or that a program it starts has, is "
                                                        "recorded; ask about that program to learn more");
  }
  if (program.uses_api) add_row(table, "C API", "in use");
  if (program.is_foreign)
    add_row(table, "processor", "another kind",
            "record it on its own machine, with a recorder built for that, and bring the capture here");
  if (program.linkage != Linkage::kLinkedIn && program.is_fully_static)
    add_row(table, "loader", "none, so nothing can be preloaded", kLinkIt);
  if (program.linkage != Linkage::kLinkedIn && program.is_privileged)
    add_row(table, "privileges", "set-user-ID, so nothing is preloaded", "run a copy without that bit");
  if (!program.missing_libraries.empty())
    add_row(table, "libraries", fmt::format("{} not found", fmt::join(program.missing_libraries, ", ")),
            std::string("set ") + os::kLibraryPathVariable);
  return table;
}

struct BackendMethod {
  std::string_view file;  // as in libggml-FILE.so
  std::string_view name;
  std::string_view method;
  std::string_view advice = {};
  bool needs_device = false;
};
constexpr std::array kMethods = {
    BackendMethod{"cpu", "CPU", "every op and thread, by the host's clock"},
    BackendMethod{"blas", "BLAS", "every op, by the host's clock"},
    BackendMethod{"zendnn", "ZenDNN", "every op, by the host's clock"},
    BackendMethod{"cuda", "CUDA", "ops on sampled graphs, by stamps on the device",
                  "--gpu exact times each kernel, if CUPTI is installed", true},
    BackendMethod{"vulkan", "Vulkan", "ops on sampled graphs, by timestamps in a layer",
                  "--gpu exact keeps dispatches from overlapping", true},
    BackendMethod{"opencl", "OpenCL", "every kernel and transfer, by its event", "", true},
};

Table list_backends(const std::set<std::string>& backends, const std::set<std::string_view>& apis_with_devices) {
  Table table = make_table("backends", "What is timed", "backend", "method");
  for (const std::string& backend : backends) {
    const auto* known = std::ranges::find(kMethods, backend, &BackendMethod::file);
    if (known == kMethods.end()) {
      const bool can_step = base::is_among(backend, {"hip", "musa", "sycl", "rpc", "zdnn"});
      const char* advice = backend == "others" ? "--step times the ops of HIP, MUSA, SYCL and RPC too" : "";
      add_row(table, backend, "splits and copies", can_step ? "--step times its ops too" : advice);
    } else if (known->needs_device && !apis_with_devices.contains(known->name)) {
      add_row(table, std::string(known->name), "nothing: there is no device here");
    } else {
      add_row(table, std::string(known->name), std::string(known->method), std::string(known->advice));
    }
  }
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
