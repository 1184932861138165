#include "analyze/predict/memory.h"

namespace opscope::analyze {
namespace {

// Left free on a device for the driver's pools, which grow with the batch.
constexpr double kSpareDeviceBytes = 256 << 20;

double padded_context(double tokens) { return std::ceil(tokens / 256) * 256; }

// llama-bench makes its context, and its batches, just large enough for these.
double tokens_of_llama_bench(const Situation& situation, const Change& change) {
  const StepSeries& steps = situation.recorded.stage->steps;
  const DepthRange depths = steps.depths.value_or(DepthRange());
  return static_cast<double>(change.depth.value_or(depths.first) + depths.last - depths.first + steps.last_tokens);
}

// llama.cpp limits a micro-batch to the batch, and the batch to the context.
double microbatch_tokens_after(const Situation& situation, const Change& change) {
  constexpr int64_t kUsualBatchTokens = 2048;
  const model::Context& context = situation.context;
  const bool is_bench = situation.program.is_llama_bench();
  const double limit = is_bench ? tokens_of_llama_bench(situation, {}) : context.context_tokens;
  const double new_limit =
      is_bench ? tokens_of_llama_bench(situation, change) : context_tokens_after(situation, change);
  const double recorded = std::max(context.microbatch_tokens, 1U);
  // What the recorded context had cut short is as the command line or the default has it.
  const auto uncut = [&](double tokens, CommandLine::Spellings flags, const char* variable, int64_t usual) {
    return tokens > 0 && tokens < limit
               ? tokens
               : std::max(tokens, static_cast<double>(situation.program.number(flags, variable).value_or(usual)));
  };
  const double wanted = change.microbatch_tokens
                            ? static_cast<double>(*change.microbatch_tokens)
                            : uncut(recorded, {"-ub", "--ubatch-size"}, "LLAMA_ARG_UBATCH", kUsualMicrobatchTokens);
  const double batch = uncut(context.batch_tokens, {"-b", "--batch-size"}, "LLAMA_ARG_BATCH", kUsualBatchTokens);
  return std::min({wanted, batch, new_limit == limit ? std::max(limit, recorded) : new_limit});
}

std::string backend_of(const model::Catalog& catalog, const model::Buffer& buffer) {
  return buffer.on_host || catalog.strings[buffer.name].starts_with(kCpuBackend) ||
                 is_repacking_buffer(catalog.strings[buffer.name])
             ? std::string(kCpuBackend)
             : catalog.strings[buffer.name];
}

class MemoryCounter {
 public:
  MemoryCounter(const Situation& situation, const Change& change, const Placement& placement)
      : situation_(situation),
        catalog_(situation.catalog),
        change_(change),
        placement_(placement),
        context_tokens_(context_tokens_after(situation, change)),
        streams_(change.slots ? static_cast<double>(*change.slots) : situation.cache.streams),
        microbatch_tokens_(microbatch_tokens_after(situation, change)) {}

  std::map<std::string, MemoryNeed> count() {
    for (const OpWork& work : situation_.recorded.ops) {
      const model::Tensor& node = work.graph.tensors[0];
      if (catalog_.strings[node.op] == "SOFT_MAX" && viewed_keys_of(catalog_, work.graph) > 0)
        heads_with_scores_[node.buffer] = static_cast<double>(node.shape[2]);
      if (catalog_.strings[node.op].ends_with("NORM")) width_ = std::max(width_, static_cast<double>(node.shape[0]));
      for (const model::Tensor& tensor : work.graph.tensors) {
        if (tensor.view_source == model::kNone && tensor.buffer != model::kNone) add(work, tensor);
      }
    }
    add_compute_buffers();
    return std::move(needs_);
  }

 private:
  void add(const OpWork& work, const model::Tensor& tensor) {
    const model::Buffer& buffer = catalog_.buffers[tensor.buffer];
    if (buffer.usage == model::BufferUsage::kCompute) compute_buffers_.insert(tensor.buffer);
    const bool is_stored_here = is_stored(catalog_, work.graph, tensor);
    const bool weighs = is_weight(catalog_, work.graph, tensor);
    const std::string name = plain_name(catalog_.strings[tensor.name]);
    const std::string recorded_home = is_stored_here ? backend_of(catalog_, buffer) : std::string(kCpuBackend);
    const std::string* moved_to =
        change_.moves_layers() ? placement_.home_of(work.layer, work.is_of_experts && base::contains(name, "_exps"))
                               : nullptr;
    // Embeddings that are also the output's weight are held twice if the output is on another backend, or repacked.
    const std::string& home = moved_to ? *moved_to : recorded_home;
    const bool is_repacked_output =
        name == situation_.recorded.output_weight && is_repacking_buffer(catalog_.strings[buffer.name]);
    if (!(is_stored_here || weighs) ||
        !counted_.insert(name + " " + home + (is_repacked_output ? " repacked" : "")).second)
      return;
    const TensorType* type = new_type_of(situation_, change_, work.graph, tensor, work.layer);
    const double bytes = type ? tensor.elements() / type->block_elements * type->block_bytes : tensor.bytes();
    if (weighs) {
      needs_[home].weights_bytes += bytes;
    } else {
      needs_[home].kv_cache_bytes += bytes * growth_of_cache(tensor, name);
    }
  }

  double growth_of_cache(const model::Tensor& cache, const std::string& name) const {
    const model::Context& context = situation_.context;
    const double recorded_tokens = std::max(context.context_tokens, 1U);
    const auto cells = static_cast<double>(cache.shape[1] * cache.shape[2]);
    if (cells >= recorded_tokens) return context_tokens_ / recorded_tokens;
    const double slots = std::max(context.slots, 1U);
    const double new_slots = change_.slots ? streams_ : slots;
    const bool is_window = cache.shape[1] > 1 && (name.starts_with("cache_k") || name.starts_with("cache_v"));
    if (!is_window) return new_slots / slots;
    // Each stream has a sliding window for each of its slots, and room for one micro-batch.
    const double window =
        (static_cast<double>(cache.shape[1]) - context.microbatch_tokens) * situation_.cache.streams / slots;
    return std::min(streams_ * padded_context(window * new_slots / streams_ + microbatch_tokens_), context_tokens_) /
           cells;
  }

  // llama.cpp lays them out for a full micro-batch in a full context. For each pair of a token and a key there is the
  // mask and, without flash attention, each head's score. The scores share their memory with the logits.
  void add_compute_buffers() {
    const model::Context& context = situation_.context;
    const double pairs = microbatch_tokens_ * context_tokens_ / streams_;
    const double recorded_pairs = microbatch_tokens_ * context.context_tokens / situation_.cache.streams;
    const double mask_bytes = heads_with_scores_.empty() ? 2 : 4;
    constexpr double kActivationsBesideScores = 4;
    const double activations_bytes = kActivationsBesideScores * sizeof(float) * width_ * microbatch_tokens_;
    double largest_bytes = 0;
    for (const uint32_t index : compute_buffers_) {
      const model::Buffer& buffer = catalog_.buffers[index];
      const double score_bytes = heads_with_scores_.contains(index) ? 4 * heads_with_scores_[index] : 0;
      const double same_context_bytes =
          static_cast<double>(buffer.bytes) * microbatch_tokens_ / std::max(context.microbatch_tokens, 1U);
      const bool is_mostly_scores = 2 * score_bytes * recorded_pairs > same_context_bytes;
      const double bytes =
          std::max(same_context_bytes + (mask_bytes + (is_mostly_scores ? score_bytes : 0)) * (pairs - recorded_pairs),
                   score_bytes > 0 ? (mask_bytes + score_bytes) * pairs + activations_bytes : 0);
      needs_[backend_of(catalog_, buffer)].compute_bytes += bytes;
      largest_bytes = std::max(largest_bytes, bytes);
    }
    for (auto& [backend, need] : needs_) {
      if (need.compute_bytes == 0 && backend != kCpuBackend) need.compute_bytes = largest_bytes;
    }
  }

  const Situation& situation_;
  const model::Catalog& catalog_;
  const Change& change_;
  const Placement& placement_;
  double context_tokens_;  // all three are as after the change
  double streams_;
  double microbatch_tokens_;
  double width_ = 0;  // of the model
  std::map<std::string, MemoryNeed> needs_;
  std::set<std::string> counted_;
  std::set<uint32_t> compute_buffers_;
  std::map<uint32_t, double> heads_with_scores_;  // by compute buffer; flash attention keeps no scores
};

}  // namespace

// Any one sequence may fill a unified cache. A number of slots that is given turns that off.
double context_tokens_after(const Situation& situation, const Change& change) {
  const double parts = change.slots ? std::max(situation.context.slots, 1U) : situation.cache.streams;
  const double recorded = situation.context.context_tokens / parts;
  const double each = !change.depth ? recorded
                      : situation.program.is_llama_bench()
                          ? padded_context(tokens_of_llama_bench(situation, change))
                          : std::max(recorded, padded_context(static_cast<double>(*change.depth) + 1));
  return each * (change.slots ? static_cast<double>(*change.slots) : parts);
}

std::vector<MemoryNeed> memory_after(const Situation& situation, const Change& change, const Placement& placement) {
  const model::Run& run = situation.profile.catalog.run;
  const Change none;
  std::map<std::string, MemoryNeed> held = MemoryCounter(situation, none, situation.placement).count();
  std::vector<MemoryNeed> needs;
  for (auto& [backend, need] : MemoryCounter(situation, change, placement).count()) {
    need.backend = backend;
    const auto device = std::ranges::find(run.devices, backend, &model::Device::backend);
    if (backend == kCpuBackend) {
      if (run.memory_bytes > 0 && !change.hardware) need.room_bytes = static_cast<double>(run.memory_bytes);
    } else if (change.hardware) {
      if (const auto bytes = change.hardware->gpu_memory_bytes)
        need.room_bytes = static_cast<double>(*bytes) - 3 * kSpareDeviceBytes;
    } else if (device != run.devices.end() && device->total_bytes + device->free_bytes > 0) {
      // What ran did fit, however little it left.
      need.room_bytes =
          held[backend].total_bytes() + std::max(static_cast<double>(device->free_bytes) - kSpareDeviceBytes, 0.0);
    }
    needs.push_back(need);
  }
  return needs;
}

}  // namespace opscope::analyze
