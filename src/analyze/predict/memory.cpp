#include "analyze/predict/memory.h"

namespace opscope::analyze {
namespace {

// Left free on a device for the driver's pools, which grow with the batch.
constexpr double kSpareDeviceBytes = 256 << 20;
constexpr double kUsualMicrobatchTokens = 512;

double padded_context(double tokens) { return std::ceil(tokens / 256) * 256; }

// llama-bench makes its context, and its batches, just large enough for these.
double tokens_of_llama_bench(const Situation& situation, const Change& change) {
  const StepSeries& steps = situation.recorded.stage->steps;
  const DepthRange depths = steps.depths.value_or(DepthRange());
  return static_cast<double>(change.depth.value_or(depths.first) + depths.last - depths.first + steps.last_tokens);
}

// Of all slots together.
double context_tokens_after(const Situation& situation, const Change& change) {
  const double slots = std::max(situation.context.slots, 1U);
  const double recorded = situation.context.context_tokens / slots;
  const double each = !change.depth ? recorded
                      : situation.program.is_llama_bench()
                          ? padded_context(tokens_of_llama_bench(situation, change))
                          : std::max(recorded, padded_context(static_cast<double>(*change.depth) + 1));
  return each * (change.slots ? static_cast<double>(*change.slots) : slots);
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
        context_tokens_(context_tokens_after(situation, change)) {}

  std::map<std::string, MemoryNeed> count() {
    for (const OpWork& work : situation_.recorded.ops) {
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
    if (!(is_stored_here || weighs) || !counted_.insert(name + " " + recorded_home).second) return;
    const std::string* home = change_.moves_layers()
                                  ? placement_.home_of(work.layer, work.is_of_experts && base::contains(name, "_exps"))
                                  : nullptr;
    const TensorType* type = new_type_of(situation_, change_, work.graph, tensor, work.layer);
    const double bytes = type ? tensor.elements() / type->block_elements * type->block_bytes : tensor.bytes();
    MemoryNeed& need = needs_[home ? *home : recorded_home];
    const double recorded_tokens = std::max(situation_.context.context_tokens, 1U);
    const bool follows_context = static_cast<double>(tensor.shape[1] * tensor.shape[2]) >= recorded_tokens;
    (weighs ? need.weights_bytes : need.kv_cache_bytes) +=
        bytes * (!weighs && follows_context ? context_tokens_ / recorded_tokens : 1);
  }

  // llama.cpp lays them out for a full micro-batch in a full context, with a mask of two bytes for each pair of those.
  void add_compute_buffers() {
    const model::Context& context = situation_.context;
    const double recorded = std::max(context.microbatch_tokens, 1U);
    const bool is_bench = situation_.program.is_llama_bench();
    const bool was_cut_short = recorded >= (is_bench ? tokens_of_llama_bench(situation_, {}) : context.context_tokens);
    const double wanted = was_cut_short ? std::max(recorded, kUsualMicrobatchTokens) : recorded;
    const double most = is_bench && change_.depth   ? tokens_of_llama_bench(situation_, change_)
                        : is_bench && was_cut_short ? recorded
                                                    : context_tokens_;
    const double tokens =
        std::min(change_.microbatch_tokens ? static_cast<double>(*change_.microbatch_tokens) : wanted, most);
    const double slots = change_.slots ? static_cast<double>(*change_.slots) : std::max(context.slots, 1U);
    const double added_keys = context_tokens_ / slots - context.context_tokens / std::max<double>(context.slots, 1);
    double largest_bytes = 0;
    for (const uint32_t index : compute_buffers_) {
      const model::Buffer& buffer = catalog_.buffers[index];
      const double bytes =
          std::max(static_cast<double>(buffer.bytes) * tokens / recorded + 2 * tokens * added_keys, 0.0);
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
  double context_tokens_;
  std::map<std::string, MemoryNeed> needs_;
  std::set<std::string> counted_;
  std::set<uint32_t> compute_buffers_;
};

}  // namespace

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
