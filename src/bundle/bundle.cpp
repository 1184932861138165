#include "bundle/bundle.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "bundle/errors.h"
#include "bundle/values.h"

namespace opscope::bundle {
namespace {

constexpr auto kIdOf = [](const auto& item) { return item.id; };

void check_unique(const auto& items, std::string_view kind) {
  std::set<std::string> seen;
  for (const auto& item : items) {
    if (item.id.empty()) fail("a ", kind, " has no id");
    if (!seen.insert(item.id).second) fail("more than one ", kind, " has the id '", item.id, "'");
  }
}

void check_memory(const Bundle& bundle) {
  uint64_t total_bytes = 0;
  for (const Memory& memory : bundle.memory) {
    if (memory.bytes == 0) fail("memory '", memory.id, "' has no bytes");
    total_bytes += memory.parent.empty() ? memory.bytes : 0;
    if (total_bytes > kMaxBundleBytes) fail("its memory exceeds the limit of ", kMaxBundleBytes >> 30, " GiB");
    if (memory.parent.empty()) continue;
    const Memory& parent = bundle.find_memory(memory.parent, concat("the parent of '", memory.id, "'"));
    if (&parent >= &memory || parent.image) fail("the parent of '", memory.id, "' must be a buffer listed before it");
    if (memory.offset + memory.bytes > parent.bytes) fail("'", memory.id, "' reaches past the end of its parent");
    if (memory.initial || memory.expected) fail("'", memory.id, "' is a view, so its data belongs to its parent");
  }
}

void check_launch(const Bundle& bundle, const Step& step) {
  if (std::ranges::count(bundle.programs, step.program, &Program::id) == 0)
    fail("step '", step.id, "' needs the program '", step.program, "'; there are ", list_of(bundle.programs, kIdOf));
  const size_t rank = step.global.size();
  if (rank < 1 || rank > 3) fail("step '", step.id, "' must have one to three global sizes");
  for (const auto* sizes : {&step.local, &step.offset}) {
    if (!sizes->empty() && sizes->size() != rank)
      fail("step '", step.id, "' has ", rank, " global sizes, so its local sizes and offsets must be as many");
  }
  if (std::ranges::count(step.local, 0) > 0) fail("step '", step.id, "' has a local size of 0");
  for (const Argument& argument : step.arguments) {
    if (!argument.memory.empty()) bundle.find_memory(argument.memory, concat("an argument of '", step.id, "'"));
    if (argument.kind == Argument::Kind::kSampler && argument.sampler.size() != 3)
      fail("a sampler of step '", step.id, "' must have three numbers");
  }
}

void check_step(const Bundle& bundle, const Step& step) {
  const std::string role = concat("step '", step.id, "'");
  if (step.kind == Step::Kind::kLaunch) return check_launch(bundle, step);
  if (step.kind == Step::Kind::kWrite) return static_cast<void>(bundle.find_storage(step.target, role));
  if (step.source_offset + step.bytes > bundle.find_memory(step.source, role).bytes ||
      step.target_offset + step.bytes > bundle.find_memory(step.target, role).bytes)
    fail(role, " copies past the end of a buffer");
}

void check_attention(Bundle& bundle) {
  const Attention& it = *bundle.attention;
  for (const uint64_t extent : {it.heads, it.kv_heads, it.head_size, it.queries, it.keys}) {
    if (extent == 0 || extent > 1 << 20) fail("the attention's extents must be from 1 to 1048576");
  }
  if (it.heads % it.kv_heads != 0) fail("the attention's heads must be a multiple of its kv_heads");
  if (!(it.scale > 0)) fail("the attention's scale must be more than 0");
  bundle.find_storage(it.q, "the attention's q", it.query_bytes());
  bundle.find_storage(it.k, "the attention's k", it.key_bytes());
  bundle.find_storage(it.v, "the attention's v", it.key_bytes());
  bundle.find_storage(it.output, "the attention's output", it.query_bytes());
  if (!it.mask.empty()) bundle.find_storage(it.mask, "the attention's mask", it.queries * it.keys * it.value_bytes());
  for (const std::string& name : it.key_count) bundle.find_values(name);
}

}  // namespace

const Memory& Bundle::find_memory(const std::string& id, std::string_view role) const {
  if (const auto found = std::ranges::find(memory, id, &Memory::id); found != memory.end()) return *found;
  if (const auto position = parse_whole(id); position && *position < memory.size()) return memory[*position];
  fail(role, " names the memory '", id, "'; there are ", list_of(memory, kIdOf));
}

const Memory& Bundle::find_storage(const std::string& id, std::string_view role, uint64_t least_bytes) const {
  const Memory& found = find_memory(id, role);
  if (!found.parent.empty()) fail(role, " names '", id, "', which is only a view; name '", found.parent, "'");
  if (found.bytes < least_bytes) fail(role, " takes ", least_bytes, " bytes, but '", found.id, "' has ", found.bytes);
  return found;
}

std::vector<Step*> Bundle::find_launches(const std::string& name) {
  std::vector<Step*> found;
  for (Step& step : steps) {
    if (step.kind == Step::Kind::kLaunch && (name == "*" || step.id == name || step.kernel == name))
      found.push_back(&step);
  }
  if (found.empty()) fail("no launch is called '", name, "'; the steps are ", list_of(steps, kIdOf));
  return found;
}

std::vector<Argument*> Bundle::find_values(const std::string& name) {
  const size_t dot = name.rfind('.');
  const std::string wanted = dot == std::string::npos ? name : name.substr(dot + 1);
  std::vector<Argument*> found;
  std::set<std::string> known;
  for (Step* step : find_launches(dot == std::string::npos ? "*" : name.substr(0, dot))) {
    for (size_t i = 0; i < step->arguments.size(); ++i) {
      Argument& argument = step->arguments[i];
      if (argument.kind != Argument::Kind::kValue) continue;
      known.insert(argument.name.empty() ? std::to_string(i) : argument.name);
      if (argument.name == wanted || parse_whole(wanted) == i) found.push_back(&argument);
    }
  }
  if (found.empty()) fail("'", name, "' is no scalar argument; there are ", list_of(known, std::identity()));
  return found;
}

std::vector<size_t> Bundle::order_of(const std::vector<std::string>& ids) const {
  std::vector<size_t> order(ids.empty() ? steps.size() : 0);
  std::iota(order.begin(), order.end(), 0);
  for (const std::string& id : ids) {
    const auto found = std::ranges::find(steps, id, &Step::id);
    if (found == steps.end()) fail("no step is called '", id, "'; there are ", list_of(steps, kIdOf));
    order.push_back(static_cast<size_t>(found - steps.begin()));
  }
  return order;
}

void check(Bundle& bundle) {
  check_unique(bundle.programs, "program");
  check_unique(bundle.memory, "memory");
  check_unique(bundle.steps, "step");
  for (const Program& program : bundle.programs) {
    if (!program.source && !program.binary) fail("program '", program.id, "' has neither source nor binary");
  }
  check_memory(bundle);
  if (bundle.steps.empty()) fail("it has no steps");
  for (const Step& step : bundle.steps) check_step(bundle, step);
  if (!bundle.output.empty()) bundle.find_storage(bundle.output, "the output");
  for (const auto& [name, ids] : bundle.schedules) {
    if (ids.empty()) fail("the schedule '", name, "' is empty");
    bundle.order_of(ids);
  }
  if (bundle.attention) check_attention(bundle);
}

}  // namespace opscope::bundle
