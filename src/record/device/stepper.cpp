#include "record/device/stepper.h"

#include <algorithm>
#include <new>
#include <optional>

#include "capture/device_records.h"
#include "record/device/stamp_ring.h"
#include "record/ggml/per_backend.h"
#include "record/ggml/sampler.h"

namespace opscope::record::device {
namespace {

using ggml::Sampler;
using ggml::abi::Backend;
using ggml::abi::Graph;
using ggml::abi::Tensor;

// The share of the run's time that stepped graphs may take.
constexpr double kBudgetShare = 0.1;

// What stepping needs of ggml beyond what recording does.
struct Functions {
  explicit Functions(const Module& owner) : module(owner) {}

  const Module& module;
  Import<ggml::abi::Buffer*(ggml::abi::Context*, Backend*)> allocate{module, "ggml_backend_alloc_ctx_tensors"};
  Import<void(ggml::abi::Buffer*)> free_buffer{module, "ggml_backend_buffer_free"};
  Import<bool(Backend*, const Tensor*)> supports{module, "ggml_backend_supports_op"};
  Import<void(const Tensor*, void*, size_t, size_t)> read{module, "ggml_backend_tensor_get"};
};

class Stepper {
 public:
  Stepper(const ggml::Library& library, Backend* backend)
      : library_(library),
        functions_(library.module),
        backend_(backend),
        waits_by_reading_(std::string_view(library.backend_name(backend)).starts_with("RPC")) {}

  int compute(const ggml::DeviceSplit& split, const ggml::Compute& original) {
    const uint64_t kind = mix(ggml::kind_of(split.graph), split.sampling_era);
    if (sampler_.choose(kind, split.graph_serial, monotonic_ns()) == Sampler::Choice::kSkip) {
      const int status = original(split.graph);
      // RPC does not say when it has finished, and the stepped graphs are to be compared with these.
      if (const Tensor* last = waits_by_reading_ && status == 0 ? last_work(split.graph) : nullptr) wait_for(last);
      return status;
    }
    wait_for(nullptr);
    if (!wait_cost_) wait_cost_ = measure_wait_cost(original);
    const int64_t start_ns = monotonic_ns();
    const int status = step(split, original);
    sampler_.count_sample();
    sampler_.charge({static_cast<double>(monotonic_ns() - start_ns), split.graph.node_count * kStampBytes});
    return status;
  }

 private:
  const Tensor* last_work(const Graph& graph) const {
    for (int i = graph.node_count; i-- > 0;) {
      if (library_.does_work(*graph.nodes[i])) return graph.nodes[i];
    }
    return nullptr;
  }

  void wait_for(const Tensor* result) const {
    library_.synchronize(backend_);
    char byte = 0;
    if (result && waits_by_reading_ && functions_.read) functions_.read(result, &byte, 0, 1);
  }

  int run_node(const Graph& graph, int index, const ggml::Compute& original) const {
    ggml::abi::Oversized<Graph> piece = library_.view_of_node(graph, index);
    const int status = original(piece.head);
    if (status == 0) wait_for(graph.nodes[index]);
    return status;
  }

  int step(const ggml::DeviceSplit& split, const ggml::Compute& original) const {
    capture::SteppedOps record{Clock::now(), *wait_cost_, {}, {}};
    Ticks previous = record.start;
    int status = 0;
    for (int i = 0; i < split.graph.node_count && status == 0; ++i) {
      if (!library_.does_work(*split.graph.nodes[i])) continue;
      status = run_node(split.graph, i, original);
      const Ticks now = Clock::now();
      record.nodes.push(static_cast<uint32_t>(i));
      record.durations.push(now - std::exchange(previous, now));
      if (!record.nodes.full()) continue;
      split.lane.events.add(record);
      record = {now, *wait_cost_, {}, {}};
    }
    if (record.nodes.size > 0) split.lane.events.add(record);
    return status;
  }

  // The time of a step that adds two numbers. 0 if the backend cannot do that.
  Ticks measure_wait_cost(const ggml::Compute& original) const {
    constexpr size_t kContextBytes = size_t{16} << 10;
    const bool possible = functions_.allocate && functions_.free_buffer && functions_.supports;
    ggml::abi::Context* context = possible ? library_.init({kContextBytes, nullptr, true}) : nullptr;
    if (!context) return 0;
    Tensor* number = library_.new_tensor_2d(context, ggml::abi::kF32, 1, 1);
    Tensor* sum = library_.add(context, number, number);
    Graph* graph = library_.new_graph(context, 4, false);
    library_.build_graph(graph, sum);
    std::array<Ticks, 15> times{};
    if (ggml::abi::Buffer* buffer =
            functions_.supports(backend_, sum) ? functions_.allocate(context, backend_) : nullptr) {
      for (Ticks& time : times) {
        const Ticks start = Clock::now();
        if (run_node(*graph, 0, original) == 0) time = Clock::now() - start;
      }
      functions_.free_buffer(buffer);
    }
    library_.free(context);
    std::ranges::sort(times);
    return times[times.size() / 4];
  }

  const ggml::Library& library_;
  Functions functions_;
  Backend* backend_;
  bool waits_by_reading_;
  Sampler sampler_{{.time_share = kBudgetShare}};
  std::optional<Ticks> wait_cost_;
};

ggml::PerBackend<Stepper> steppers;

int compute(Backend* backend, const ggml::DeviceSplit& split, const ggml::Compute& original) {
  Stepper* stepper =
      steppers.find_or_create(backend, [&] { return new (std::nothrow) Stepper(split.library, backend); });
  return stepper ? stepper->compute(split, original) : original(split.graph);
}

}  // namespace

const ggml::Stepping kStepping = {compute, [](const Backend* backend) { steppers.release(backend); }};

}  // namespace opscope::record::device
