#include "observe/linux/address_space.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "drain/tick_clock.h"
#include "os/files.h"

namespace opscope::observe {
namespace {

constexpr size_t kDeepestStack = 128;
constexpr size_t kMostSites = 1 << 18;
constexpr std::string_view kVdso = "[vdso]";

// `libggml-cpu.so` for /usr/lib/libggml-cpu.so.0.9.4.
std::string_view module_name_of(const launch::Mapping& mapping) {
  std::string_view name = mapping.file_name();
  name = name.substr(0, name.rfind(" (deleted)"));
  const size_t version = name.find(".so.");
  return version == std::string_view::npos ? name : name.substr(0, version + 3);
}

// The kernel gives all processes the same one, which is in no file.
std::string path_of_vdso_copy() {
  static std::FILE* const copy = [] {
    std::FILE* file = os::open_unnamed_file();
    for (const launch::Mapping& own : launch::mappings_of(getpid())) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      if (file && own.path == kVdso) std::fwrite(reinterpret_cast<void*>(own.begin), 1, own.end - own.begin, file);
    }
    if (file) std::fflush(file);
    return file;
  }();
  return copy ? "/proc/self/fd/" + std::to_string(fileno(copy)) : "";
}

}  // namespace

const std::vector<FrameName>& AddressSpace::stack_of(const RawSample& sample) {
  if (std::exchange(is_stale_, false)) read_mappings();
  if (sites_.size() > kMostSites) sites_.clear();
  stack_.clear();
  if (sample.in_kernel) stack_.push_back({nothing_, intern("kernel"), nothing_});
  std::optional<Registers> frame = sample.registers;
  for (bool is_innermost = true; frame && stack_.size() < kDeepestStack; is_innermost = false) {
    // A return address may lie just past its function.
    Site& site = site_at(frame->pc - (is_innermost ? 0 : 1));
    if (!site.file && !stack_.empty()) break;
    stack_.push_back({site.name.function, site.name.module, stack_.empty() ? source_of(site) : nothing_});
    frame = caller_of(*frame, site.rule, sample);
  }
  return stack_;
}

void AddressSpace::read_mappings() {
  read_mappings_at_ns_ = drain::monotonic_ns();
  if (began_ns_ == 0) began_ns_ = read_mappings_at_ns_;
  std::vector<launch::Mapping> mappings = launch::mappings_of(pid_);
  // The last samples of a process are read after it has gone.
  if (mappings.empty()) return;
  std::erase_if(mappings, [](const launch::Mapping& it) { return !it.is_executable; });
  if (mappings != mappings_) sites_.clear();
  mappings_ = std::move(mappings);
}

const launch::Mapping* AddressSpace::find_mapping(uint64_t address) {
  const auto after = std::ranges::upper_bound(mappings_, address, {}, &launch::Mapping::begin);
  return after != mappings_.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

// A file that has been replaced since it was loaded has " (deleted)" after its path, and so is not found.
const CodeFile& AddressSpace::file_of(const launch::Mapping& mapping) {
  const std::string path = mapping.path == kVdso           ? path_of_vdso_copy()
                           : mapping.path.starts_with('/') ? launch::proc_path(pid_, "root" + mapping.path)
                                                           : "";
  return files_.try_emplace(mapping.path, path).first->second;
}

AddressSpace::Site& AddressSpace::site_at(uint64_t address) {
  // A thread that is not sampled may have loaded code. But an address may also be garbage, from a frame without a rule.
  constexpr int64_t kShortestPauseNs = 2'000'000'000;
  if (const auto known = sites_.find(address); known != sites_.end()) return known->second;
  if (!find_mapping(address) && drain::monotonic_ns() - read_mappings_at_ns_ > kShortestPauseNs) read_mappings();
  const launch::Mapping* mapping = find_mapping(address);
  if (!mapping) return nowhere_;
  const CodeFile& file = file_of(*mapping);
  const uint64_t place = address - mapping->begin + mapping->file_offset;
  return sites_[address] = {file.rule_at(place),
                            {intern(file.function_at(place)), intern(module_name_of(*mapping)), nullptr},
                            &file,
                            place};
}

// Lines are slow to find in a large library, so the search is held to a hundredth of the time. The addresses that
// matter come up again and again, and so get their turn.
const std::string* AddressSpace::source_of(Site& site) {
  constexpr int64_t kFirstAllowanceNs = 200'000'000;
  if (site.name.source) return site.name.source;
  const int64_t start_ns = drain::monotonic_ns();
  if (!wants_sources_ || spent_on_sources_ns_ > kFirstAllowanceNs + (start_ns - began_ns_) / 100) return nothing_;
  site.name.source = intern(site.file->source_at(site.place));
  spent_on_sources_ns_ += drain::monotonic_ns() - start_ns;
  return site.name.source;
}

}  // namespace opscope::observe
