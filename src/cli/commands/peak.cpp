#include "analyze/tables/tables.h"
#include "base/error.h"
#include "cli/options/reporting.h"
#include "cli/options/roofs.h"
#include "cli/output/terminal.h"

namespace opscope::cli {

Command peak_command() {
  static std::string format = "text";
  static bool cached = false;
  static bool software = false;
  return {"peak",
          "Measure this machine's bandwidth and arithmetic roofs, which later captures then carry",
          "[OPTIONS]",
          {format_option(format),
           {"--cached", "", "Show the last measurement, and make none", &cached},
           {"--software", "", "Also measure Vulkan and OpenCL devices that run on the processor", &software}},
          {{"opscope peak", "Takes a few seconds, and is best done while the machine is idle"}},
          [] {
            device::PeakRequest all{.cpu = true, .software = software};
            for (const device::DeviceApi& api : device::kDeviceApis) all.apis.emplace(api.name);
            const RoofSite here = this_machine();
            const std::vector<model::Roof> roofs = cached ? cached_roofs() : measure_and_cache(all, here);
            if (roofs.empty())
              throw base::usage_error(cached ? "no roofs have been measured here; run `opscope peak`"
                                             : "no roof could be measured");
            table::Report report;
            report.heading = {"opscope peak", cached_roofs().empty() ? "Not kept" : "Kept in " + here.cache_path};
            report.summary = {{"cache", table::Cell(here.cache_path)}};
            report.tables = {analyze::roofs_table(roofs)};
            print(stdout, render(report, format, stdout));
            return kSuccess;
          }};
}

}  // namespace opscope::cli
