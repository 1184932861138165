#include "experiment/attention_knobs.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "bundle/errors.h"
#include "bundle/values.h"
#include "experiment/settings.h"

namespace opscope::experiment {
namespace {

using bundle::fail;

struct Knob {
  std::string name;  // as it was set
  std::optional<std::string> value;

  bool is_on() const { return value && !value->empty() && !value->starts_with('0'); }
};

// The new name wins over the old.
Knob knob(const std::string& suffix) {
  const std::string name = "GGML_OPENCL_REPLAY_" + suffix;
  const std::string old_name = "GGML_OPENCL_MLDRIFT" + (suffix == "FA" ? "" : "_" + suffix);
  return variable(name) || !variable(old_name) ? Knob{name, variable(name)} : Knob{old_name, variable(old_name)};
}

std::vector<std::string> mapped_inputs(const Knob& map) {
  const std::string& text = *map.value;
  std::vector<std::string> ids = split_at_commas(text);
  if (text.size() == 3 && bundle::parse_whole(text)) ids = {text.substr(0, 1), text.substr(1, 1), text.substr(2, 1)};
  if (ids.size() != 3) fail(map.name, " must name the memories for q, k and v, as in 021 or q,v,k");
  return ids;
}

std::optional<float> read_q_factor() {
  if (knob("NO_SCALE").is_on()) return std::nullopt;
  const Knob factor = knob("Q_SCALE_MUL");
  const std::string text = factor.value.value_or("1");
  float value = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), value).ptr;
  if (end != text.data() + text.size() || !std::isfinite(value) || value <= 0)
    fail(factor.name, " must be a number above 0, not '", text, "'");
  return value;
}

std::optional<uint64_t> read_head_keys(uint64_t keys) {
  const auto count = [&](const Knob& it) {
    const std::optional<uint64_t> value = bundle::parse_whole(*it.value);
    if (!value) fail(it.name, " must be a whole number, not '", *it.value, "'");
    return std::min(*value, keys);
  };
  if (const Knob head = knob("KV_KEEP_HEAD"); head.value) return count(head);
  if (const Knob tail = knob("KV_KEEP_TAIL"); tail.value) return keys - count(tail);
  return knob("KV_CROP_TAIL").is_on() ? std::optional<uint64_t>(0) : std::nullopt;
}

std::vector<size_t> read_order(const bundle::Bundle& bundle) {
  for (std::string name : {"H30_IO_FIRST", "H30_SIMPLE_ORDER", "H30_OP_SCHEDULE"}) {
    const Knob schedule = knob(name);
    if (!schedule.is_on()) continue;
    name = base::lower_case(name);
    if (!bundle.schedules.contains(name)) fail(schedule.name, " needs a schedule named ", name, " in the manifest");
    return bundle.order_of(bundle.schedules.at(name));
  }
  return bundle.order_of({});
}

}  // namespace

bool AttentionKnobs::is_replay_on() { return knob("FA").is_on(); }

AttentionKnobs::AttentionKnobs(const bundle::Bundle& bundle)
    : q_factor(read_q_factor()),
      head_keys(read_head_keys(bundle.attention->keys)),
      allows_shorter(knob("DYNAMIC_4352").is_on()),
      finishes(knob("FORCE_FINISH").is_on()),
      order(read_order(bundle)) {
  const bundle::Attention& shape = *bundle.attention;
  const Knob map = knob("INPUT_MAP");
  const std::vector<std::string> ids = map.value ? mapped_inputs(map) : std::vector{shape.q, shape.k, shape.v};
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = &bundle.find_storage(ids[i], map.name, i == 0 ? shape.query_bytes() : shape.key_bytes());
  if (inputs[0] == inputs[1] || inputs[0] == inputs[2] || inputs[1] == inputs[2])
    fail("q, k and v need three different memories");
  const Knob buffer = knob("OUTPUT_BUF");
  output = &bundle.find_storage(buffer.value.value_or(shape.output), buffer.name, shape.query_bytes());
  // Only the output's layout is known.
  reorders_output = !shape.output_by_token && !knob("NO_REORDER_OUT").is_on() &&
                    output == &bundle.find_memory(shape.output, buffer.name);
}

}  // namespace opscope::experiment
