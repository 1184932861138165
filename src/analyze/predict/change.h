// What a prediction is asked to change about a recorded run.
#pragma once

#include <vector>

#include "analyze/naming/program.h"
#include "model/ggml_ids.h"

namespace opscope::analyze {

using TensorType = model::ggml::Type;

struct Matrix {
  std::string name;
  int64_t row_elements = 0;
  int layer = 0;  // of `layers`; of no meaning for a matrix outside them
  int layers = 0;
  bool is_output = false;  // as the embeddings are in a model without an output weight of its own
};

// A type for the weight matrices whose names match.
struct WeightRule {
  // As the user gives it: `q4_0`, `Q4_K_M` or `ffn_down=q8_0`. Throws if the type is unknown.
  static WeightRule parse(const std::string& text);

  // Null if the rule does not match, or the type's blocks do not divide the rows.
  const TensorType* type_for(const Matrix& matrix) const;

  std::string text;
  std::string pattern;  // empty for all
  const TensorType* type = nullptr;
  // llama-quantize's mixtures keep more bits for some tensors.
  enum class Mixture : uint8_t { kNone, kSmall, kMedium } mixture = Mixture::kNone;
};

// Throws if ggml has no such type for values. Any case will do.
const TensorType& tensor_type_named(std::string_view name);
// Throws too if llama.cpp does not take it for a KV cache.
const TensorType& cache_type_named(std::string_view name);

// Hardware to take the place of the run's.
struct OtherHardware {
  std::string name;
  std::vector<model::Roof> roofs;  // of its processor, its GPU or both; the GPU's are those whose device is not `CPU`
  std::optional<int64_t> gpu_memory_bytes;
  bool is_from_datasheet = false;
};

struct Change {
  std::vector<WeightRule> weights = {};  // a later rule overrides an earlier one
  const TensorType* key_type = nullptr;
  const TensorType* value_type = nullptr;
  std::optional<int64_t> depth = {};
  std::optional<int64_t> slots = {};
  std::optional<int64_t> microbatch_tokens = {};
  std::optional<int64_t> draft_tokens = {};
  std::optional<int64_t> gpu_layers = {};
  std::optional<int64_t> cpu_expert_layers = {};
  std::vector<int> shares = {};  // of the layers, for each device
  std::optional<OtherHardware> hardware = {};

  bool moves_layers() const { return gpu_layers || cpu_expert_layers || !shares.empty(); }
  // `--depth 4096 --ctk q8_0`, as `opscope predict` takes it. Empty if it changes nothing.
  std::string title() const;
  // The same for the recorded program, as far as it has flags for it.
  std::vector<std::pair<std::string, std::string>> flags_for(const Program& program) const;
  // Those of the recorded command that would override them.
  std::vector<std::string> flags_to_drop_for(const Program& program) const;
  // Whether those flags are all that it takes: no other file, hardware or load.
  bool needs_only_flags(const Program& program) const;
};

}  // namespace opscope::analyze
