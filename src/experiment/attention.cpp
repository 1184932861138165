#include "experiment/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "bundle/errors.h"
#include "bundle/files.h"
#include "bundle/values.h"
#include "capture/settings.h"
#include "experiment/settings.h"
#include "record/core/notes.h"
#include "tensor/raw_values.h"

namespace opscope::experiment {
namespace {

using bundle::concat;

// As ggml holds them: q, k and v are [sequence][head][token][value], and the mask is [sequence][head][query][key].
struct Operands {
  explicit Operands(const Tensor& node)
      : q(*node.sources[0]),
        k(*node.sources[1]),
        v(*node.sources[2]),
        mask(node.sources[3]),
        scale(std::bit_cast<float>(node.parameters[0])),
        queries(static_cast<uint64_t>(q.shape[1])),
        keys(static_cast<uint64_t>(k.shape[1])) {}

  const Tensor& q;
  const Tensor& k;
  const Tensor& v;
  const Tensor* mask;
  float scale;
  uint64_t queries;
  uint64_t keys;
};

std::vector<float> values_in_sequence(const Tensors& tensors, const Tensor& tensor, int64_t sequence) {
  Tensor part = tensor;
  part.data = static_cast<char*>(tensor.data) + static_cast<size_t>(sequence % tensor.shape[3]) * tensor.strides[3];
  part.shape[3] = 1;
  std::vector<float> values = tensors.values_of(part);
  if (values.empty()) bundle::fail("an operand of type ", tensors.type_of(tensor), " cannot be read");
  return values;
}

// Without the rows that only pad it.
std::vector<float> mask_in_use(const Tensors& tensors, const Operands& in) {
  if (!in.mask) return {};
  Tensor used = *in.mask;
  used.shape[1] = in.q.shape[1];
  return tensors.values_of(used);
}

// The first `head` of `total` tokens and as many of the last as make `wanted`, or all if there are no more than that.
std::vector<uint64_t> surviving_tokens(uint64_t total, uint64_t wanted, uint64_t head) {
  std::vector<uint64_t> tokens(std::min(total, wanted));
  for (uint64_t i = 0; i < tokens.size(); ++i) tokens[i] = i < head ? i : total - tokens.size() + i;
  return tokens;
}

// Of more keys than fit, those that some query can see. llama.cpp pads its keys with empty ones, which it masks.
std::vector<uint64_t> needed_keys(const Tensors& tensors, const Operands& in, uint64_t room) {
  std::vector<uint64_t> keys(in.keys);
  std::iota(keys.begin(), keys.end(), 0);
  const std::vector<float> mask = in.keys > room ? mask_in_use(tensors, in) : std::vector<float>();
  std::erase_if(keys, [&](uint64_t key) {
    for (size_t i = key; i < mask.size(); i += in.mask->shape[0]) {
      if (mask[i] != -INFINITY) return false;
    }
    return !mask.empty();
  });
  return keys;
}

// As the bundle lays them out, with zeros up to its number of tokens.
std::vector<float> lay_out(const std::vector<float>& values, const Tensor& from, const std::vector<uint64_t>& tokens,
                           uint64_t room, const bundle::Attention& shape) {
  const auto heads = static_cast<uint64_t>(from.shape[2]);
  std::vector<float> laid(heads * room * shape.head_size);
  for (uint64_t head = 0; head < heads; ++head) {
    for (uint64_t i = 0; i < tokens.size(); ++i) {
      const uint64_t row = shape.inputs_by_token ? i * heads + head : head * room + i;
      std::copy_n(&values[(head * from.shape[1] + tokens[i]) * shape.head_size], shape.head_size,
                  &laid[row * shape.head_size]);
    }
  }
  return laid;
}

// With the padding hidden.
std::vector<float> lay_out_mask(const std::vector<float>& given, const Operands& in, const std::vector<uint64_t>& keys,
                                const bundle::Attention& shape) {
  std::vector<float> mask(shape.queries * shape.keys, -INFINITY);
  for (uint64_t query = 0; query < shape.queries; ++query) {
    for (uint64_t i = 0; i < keys.size(); ++i)
      mask[query * shape.keys + i] = in.mask && query < in.queries ? given[query * in.mask->shape[0] + keys[i]] : 0;
  }
  return mask;
}

bool is_finite(const Tensors& tensors, const Tensor& tensor) {
  return std::ranges::all_of(tensors.values_of(tensor), [](float value) { return std::isfinite(value); });
}

}  // namespace

void Attention::open() {
  const char* texts = std::getenv(capture::kReplayTextsVariable);
  bundle_ = bundle::load(folder_, bundle::texts_converted_into(texts ? texts : ""));
  if (!bundle_.attention) bundle::fail("its manifest has no attention");
  knobs_.emplace(bundle_);
}

std::string Attention::why_unfit(const Node& node) const {
  const Operands in(node.tensor);
  const bundle::Attention& shape = *bundle_.attention;
  const auto is = [](int64_t extent, uint64_t wanted) { return static_cast<uint64_t>(extent) == wanted; };
  if (node.tensor.parameters[1] != 0 || node.tensor.parameters[2] != 0 || node.tensor.sources[4])
    return "it uses ALiBi, a soft cap or sinks";
  if (!is(in.q.shape[2], shape.heads) || !is(in.k.shape[2], shape.kv_heads) || !is(in.v.shape[2], shape.kv_heads) ||
      !is(in.q.shape[0], shape.head_size) || !is(in.v.shape[0], shape.head_size)) {
    return concat("it has ", in.q.shape[2], " heads and ", in.k.shape[2], " KV heads of size ", in.q.shape[0],
                  "; the bundle has ", shape.heads, " and ", shape.kv_heads, " of size ", shape.head_size);
  }
  if (in.queries > shape.queries) return concat("it has more than the bundle's ", shape.queries, " queries");
  if (needed_keys(node.tensors, in, shape.keys).size() > shape.keys && !knobs_->head_keys)
    return concat("it has more than the bundle's ", shape.keys, " keys, and no KV variable crops them");
  if ((in.queries < shape.queries || in.keys < shape.keys) && !knobs_->allows_shorter)
    return "it is shorter than the bundle, and GGML_OPENCL_REPLAY_DYNAMIC_4352 is off";
  if (in.keys < shape.keys && shape.mask.empty() && shape.key_count.empty())
    return "it has fewer keys than the bundle, whose manifest has neither mask nor key_count";
  if (in.mask && in.mask->shape[2] != 1) return "it has a mask for each head";
  if (shape.mask.empty() && std::ranges::any_of(mask_in_use(node.tensors, in), [](float value) { return value != 0; }))
    return "it has a mask, and the bundle takes none";
  return "";
}

std::string Attention::why_refused(const Node& node) {
  if (!AttentionKnobs::is_replay_on()) return "GGML_OPENCL_REPLAY_FA is not on";
  if (!node.taken.is_on_host) {
    record::note("replay-refused", concat("A bundle can stand in only on the CPU, so attention on ", node.taken.backend,
                                          " was left alone. Keep the model there, as with -ngl 0 -dev none."));
    return concat("it ran on ", node.taken.backend);
  }
  if (!knobs_) open();
  return why_unfit(node);
}

void Attention::upload(const Node& node, int64_t sequence) {
  const Operands in(node.tensor);
  const bundle::Attention& shape = *bundle_.attention;
  const auto values_of = [&](const Tensor& tensor) { return values_in_sequence(node.tensors, tensor, sequence); };
  const auto send = [&](const bundle::Memory& memory, const std::vector<float>& values) {
    player_->set_input(memory, tensor::to_raw(values, shape.is_half));
  };
  std::vector<float> q = values_of(in.q);
  const float factor = knobs_->q_factor ? in.scale * *knobs_->q_factor / static_cast<float>(shape.scale) : 1;
  for (float& value : q) value *= factor;
  const std::vector<uint64_t> needed = needed_keys(node.tensors, in, shape.keys);
  std::vector<uint64_t> keys = surviving_tokens(needed.size(), shape.keys, knobs_->head_keys.value_or(0));
  for (uint64_t& key : keys) key = needed[key];
  send(*knobs_->inputs[0], lay_out(q, in.q, surviving_tokens(in.queries, shape.queries, 0), shape.queries, shape));
  send(*knobs_->inputs[1], lay_out(values_of(in.k), in.k, keys, shape.keys, shape));
  send(*knobs_->inputs[2], lay_out(values_of(in.v), in.v, keys, shape.keys, shape));
  if (!shape.mask.empty()) {
    send(bundle_.find_memory(shape.mask, "the mask"),
         lay_out_mask(in.mask ? values_of(*in.mask) : std::vector<float>(), in, keys, shape));
  }
  for (const std::string& name : shape.key_count) {
    for (bundle::Argument* argument : bundle_.find_values(name)) set_value(*argument, std::to_string(keys.size()));
  }
  player_->reset();
}

std::vector<float> Attention::replay(const Node& node, capture::AttentionCall& call) {
  const bundle::Attention& shape = *bundle_.attention;
  if (!player_) player_.emplace(bundle_, "");
  const int64_t start_ns = record::monotonic_ns();
  std::vector<float> result;
  for (int64_t sequence = 0; sequence < node.tensor.shape[3]; ++sequence) {
    upload(node, sequence);
    for (const int64_t ns :
         player_->run(knobs_->order, knobs_->finishes ? bundle::Finish::kAtEnd : bundle::Finish::kNever))
      call.kernel_ns += ns;
    const std::vector<float> output = tensor::from_raw(player_->read(*knobs_->output), shape.is_half);
    for (uint64_t row = 0; row < call.queries * shape.heads; ++row) {
      const uint64_t from = knobs_->reorders_output ? row % shape.heads * shape.queries + row / shape.heads : row;
      std::copy_n(&output[from * shape.head_size], shape.head_size, std::back_inserter(result));
    }
  }
  call.total_ns = record::monotonic_ns() - start_ns;
  return result;
}

bool Attention::compute(const Node& node) {
  if (node.tensors.op_of(node.tensor) != "FLASH_ATTN_EXT") return false;
  const Operands in(node.tensor);
  capture::AttentionCall call;
  call.queries = in.queries;
  call.keys = in.keys;
  std::string refusal;
  std::vector<float> result;
  try {
    if (!has_failed_) refusal = why_refused(node);
    if (!has_failed_ && refusal.empty()) result = replay(node, call);
  } catch (const std::runtime_error& error) {
    has_failed_ = true;
    record::note("replay-failed", concat("The bundle was not used: ", error.what(), "."));
  }
  call.refusal = has_failed_ ? "the bundle could not be used" : std::string_view(refusal);
  auto* destination = static_cast<float*>(node.tensor.data);
  // What overflowed before this op is not the bundle's doing.
  if (!result.empty() && variable(capture::kReplayCheckVariable) && is_finite(node.tensors, in.q)) {
    const int64_t start_ns = record::monotonic_ns();
    call.is_checked = node.compute_with_ggml() == 0;
    call.ggml_ns = record::monotonic_ns() - start_ns;
    call.relative_error = static_cast<float>(tensor::relative_error({destination, result.size()}, result));
  }
  std::ranges::copy(result, destination);
  node.log(call);
  return !result.empty();
}

}  // namespace opscope::experiment
