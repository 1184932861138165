#include "analyze/predict/change.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analyze/pieces/filter.h"
#include "base/error.h"

namespace opscope::analyze {
namespace {

// llama-quantize's exceptions for Falcon, for 70B and for models of eight experts are left out.
std::string_view type_in_mixture(const WeightRule& rule, const Matrix& matrix) {
  using Mixture = WeightRule::Mixture;
  if (rule.mixture == Mixture::kNone) return rule.type->name;
  if (matrix.is_output) return "q6_K";
  const auto& [name, row_elements, layer, layers, is_output] = matrix;
  const bool gives_values =
      base::contains(name, "attn_v.") || base::contains(name, "attn_qkv.") || base::contains(name, "attn_kv_b.");
  if (!gives_values && !base::contains(name, "ffn_down")) return rule.type->name;
  if (rule.mixture == Mixture::kSmall) return layer < (gives_values ? 4 : layers / 8) ? "q5_K" : rule.type->name;
  // The first and last eighth of the layers, and every third between.
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2 ? "q6_K" : rule.type->name;
}

using Flags = std::vector<std::pair<std::string, std::string>>;

void add_flag(std::string name, const std::optional<int64_t>& value, Flags& flags) {
  if (value) flags.emplace_back(std::move(name), std::to_string(*value));
}

}  // namespace

const TensorType& tensor_type_named(std::string_view name) {
  std::string spelt = base::lower_case(std::string(name));
  if (spelt.ends_with("_k")) spelt.back() = 'K';
  const TensorType* type = model::ggml::type_named(spelt);
  if (!type || (type->block_elements == 1 && !base::is_among(type->name, {"f32", "f16", "bf16", "f8_e4m3"})))
    throw base::usage_error(
        fmt::format("ggml has no type '{}' for weights or a KV cache; try f16, q8_0, q4_0, q4_K or Q4_K_M", name));
  return *type;
}

const TensorType& cache_type_named(std::string_view name) {
  const TensorType& type = tensor_type_named(name);
  if (type.block_elements > 1 && !base::is_among(type.name, {"q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"}))
    throw base::usage_error(fmt::format("llama.cpp has no KV cache in {}; try f16, q8_0 or q4_0", type.name));
  return type;
}

WeightRule WeightRule::parse(const std::string& text) {
  const size_t equals = text.rfind('=');
  std::string name = base::lower_case(text.substr(equals + 1));
  const Mixture mixture = name.ends_with("_k_m")   ? Mixture::kMedium
                          : name.ends_with("_k_s") ? Mixture::kSmall
                                                   : Mixture::kNone;
  if (mixture != Mixture::kNone && !name.starts_with("q4") && !name.starts_with("q5"))
    throw base::usage_error(
        "of llama-quantize's mixtures, only those of Q4_K and Q5_K are known; give each tensor's type, as in --weights "
        "q3_K --weights output=q6_K");
  if (mixture != Mixture::kNone) name.resize(name.size() - 2);
  return {text, equals == std::string::npos ? "" : text.substr(0, equals), &tensor_type_named(name), mixture};
}

const TensorType* WeightRule::type_for(const Matrix& matrix) const {
  // `output` would otherwise match each layer's attn_output too.
  if (pattern == "output" ? !matrix.is_output : !matches_pattern(matrix.name, pattern)) return nullptr;
  const int64_t row_elements = matrix.row_elements;
  const TensorType* chosen = model::ggml::type_named(type_in_mixture(*this, matrix));
  if (row_elements % chosen->block_elements == 0) return chosen;
  // llama-quantize falls back to a type with blocks of 32.
  const std::string_view fallback = chosen->name == "q6_K"   ? "q8_0"
                                    : chosen->name == "q5_K" ? "q5_1"
                                    : chosen->name == "q4_K" ? "q5_0"
                                                             : "iq4_nl";
  return row_elements % 32 == 0 ? model::ggml::type_named(fallback) : nullptr;
}

std::string Change::title() const {
  Flags flags;
  for (const WeightRule& rule : weights) flags.emplace_back("--weights", rule.text);
  if (key_type) flags.emplace_back("--ctk", key_type->name);
  if (value_type) flags.emplace_back("--ctv", value_type->name);
  add_flag("--depth", depth, flags);
  add_flag("--slots", slots, flags);
  add_flag("--ubatch", microbatch_tokens, flags);
  add_flag("--draft", draft_tokens, flags);
  add_flag("--ngl", gpu_layers, flags);
  add_flag("--n-cpu-moe", cpu_expert_layers, flags);
  if (!shares.empty()) flags.emplace_back("--split", fmt::format("{}", fmt::join(shares, ",")));
  if (hardware) flags.emplace_back("--device", hardware->name);
  std::vector<std::string> words;
  for (const auto& [name, value] : flags) words.insert(words.end(), {name, value});
  return fmt::format("{}", fmt::join(words, " "));
}

Flags Change::flags_for(const Program& program) const {
  Flags flags;
  if (!program.is_llama_cpp()) return flags;
  const bool is_bench = program.is_llama_bench();
  if (key_type) flags.emplace_back("-ctk", key_type->name);
  if (value_type) flags.emplace_back("-ctv", value_type->name);
  if (is_bench) add_flag("-d", depth, flags);
  if (!is_bench) add_flag("-np", slots, flags);
  if (!is_bench) add_flag(program.flag_for_draft_length(), draft_tokens, flags);
  add_flag("-ub", microbatch_tokens, flags);
  add_flag("-ngl", gpu_layers, flags);
  add_flag("--n-cpu-moe", cpu_expert_layers, flags);
  if (!shares.empty()) flags.emplace_back("-ts", fmt::format("{}", fmt::join(shares, is_bench ? "/" : ",")));
  return flags;
}

std::vector<std::string> Change::flags_to_drop_for(const Program& program) const {
  std::vector<std::string> flags;
  for (const char* flag : {"-ot", "--override-tensor", "-cmoe", "--cpu-moe"}) {
    if (cpu_expert_layers && program.command.has({flag})) flags.emplace_back(flag);
  }
  return flags;
}

bool Change::needs_only_flags(const Program& program) const {
  return program.is_llama_cpp() && weights.empty() && !hardware && !slots &&
         (program.is_llama_bench() ? !draft_tokens : !depth);
}

}  // namespace opscope::analyze
