#include "analyze/summing/catalog_merger.h"

#include <utility>

#include "base/digest.h"

namespace opscope::analyze {
namespace {

using model::kNone;

// About 40 graphs of a model with 32 layers. With their groups and sums, they take some 40 MB.
constexpr size_t kMostExactTensors = 50'000;

// How far into their buffers its results reach.
double reach_bytes_of(const model::Graph& graph) {
  double bytes = 0;
  for (uint32_t node = 0; node < graph.node_count; ++node) {
    const model::Tensor& tensor = graph.tensors[node];
    if (tensor.view_source == kNone)
      bytes = std::max(bytes, static_cast<double>(tensor.buffer_offset) + tensor.bytes());
  }
  return bytes;
}

}  // namespace

void CatalogMerger::start_piece(const std::shared_ptr<const model::Trace>& piece) {
  piece_ = piece;
  is_one_piece_ = !std::exchange(has_begun_, true) && piece->is_last_piece;
  if (is_one_piece_) return;
  strings_.assign(piece->strings.size(), std::nullopt);
  graphs_.assign(piece->graphs.size(), kNone);
  frames_.assign(piece->frames.size(), kNone);
  merge_run();
  contexts_.clear();
  for (const model::Context& context : piece->contexts) {
    const auto [entry, is_new] = known_contexts_.try_emplace(context.serial, catalog_->contexts.next_id());
    if (is_new) catalog_->contexts.add(context);
    contexts_.emplace_back(entry->second);
  }
  merge_buffers();
  if (piece->is_last_piece) take_runtime_events();
}

// The latest piece knows best how far the run has come. The others add what only their own records say.
void CatalogMerger::merge_run() {
  model::Run earlier = std::exchange(catalog_->run, piece_->run);
  model::Run& run = catalog_->run;
  for (const auto& [cause, count] : earlier.lost) run.count_lost(cause, count);
  std::swap(run.caveats, earlier.caveats);
  for (const model::Caveat& caveat : earlier.caveats) run.add_caveat(caveat);
  run.versions.merge(earlier.versions);
  if (run.unused_instructions.empty()) run.unused_instructions = earlier.unused_instructions;
  std::swap(run.devices, earlier.devices);
  for (const model::Device& device : earlier.devices) {
    const auto known = std::ranges::find(run.devices, device.backend, &model::Device::backend);
    if (known == run.devices.end()) {
      run.devices.push_back(device);
    } else {
      known->free_bytes = std::min(known->free_bytes, device.free_bytes);
    }
  }
}

void CatalogMerger::merge_buffers() {
  buffers_.clear();
  for (const model::Buffer& buffer : piece_->buffers) {
    const auto [entry, is_new] = known_buffers_.try_emplace(buffer.serial, catalog_->buffers.next_id());
    const bool is_known = !is_new && buffer.serial != 0;
    model::Buffer& kept =
        catalog_
            ->buffers[buffers_.emplace_back(is_known ? model::BufferId(entry->second) : catalog_->buffers.add(buffer))];
    kept.name = merged(buffer.name);
    if (buffer.freed_ns) kept.freed_ns = buffer.freed_ns;
    if (buffer.usage != model::BufferUsage::kOther) kept.usage = buffer.usage;
  }
}

// A run is not cut once it has these, so they are all in its last piece.
void CatalogMerger::take_runtime_events() {
  catalog_->events = piece_->events;
  catalog_->jit = piece_->jit;
  catalog_->memory_traffic = piece_->memory_traffic;
  catalog_->experiments = piece_->experiments;
  catalog_->counters = piece_->counters;
  for (model::Counter& counter : catalog_->counters) counter.name = merged(counter.name);
  model::BuiltGraph& built = catalog_->built_graph = piece_->built_graph;
  built.graph = merged(built.graph);
  for (model::BuiltNode& node : built.nodes) node.op = merged(node.op);
}

model::StringId CatalogMerger::merged(model::StringId id) {
  if (is_one_piece_) return id;
  std::optional<model::StringId>& known = strings_[static_cast<size_t>(id)];
  if (!known) known = catalog_->strings.intern(piece_->strings[id]);
  return *known;
}

model::FrameId CatalogMerger::merged(model::FrameId id) {
  if (is_one_piece_ || id == kNone) return id;
  if (frames_[id] != kNone) return frames_[id];
  const model::Frame& own = piece_->frames[id];
  const model::Frame frame{merged(own.caller), merged(own.function), merged(own.module), merged(own.source)};
  const auto [entry, is_new] = known_frames_.try_emplace(frame.key(), catalog_->frames.next_id());
  if (is_new) catalog_->frames.add(frame);
  return frames_[id] = entry->second;
}

model::GraphId CatalogMerger::merged(model::GraphId id) {
  if (is_one_piece_ || id == kNone) return id;
  if (graphs_[id] != kNone) return graphs_[id];
  const uint64_t serial = piece_->graphs[id].serial;
  if (const auto known = known_graphs_.find(serial); known != known_graphs_.end()) return graphs_[id] = known->second;
  graphs_[id] = merge_graph(piece_->graphs[id]);
  if (serial != 0) known_graphs_.emplace(serial, graphs_[id]);
  return graphs_[id];
}

model::GraphId CatalogMerger::merge_graph(model::Graph graph) {
  for (model::Tensor& tensor : graph.tensors) {
    for (model::StringId* text : {&tensor.name, &tensor.op, &tensor.op_class, &tensor.type, &tensor.shape_label})
      *text = merged(*text);
    if (tensor.buffer != kNone) tensor.buffer = buffers_[tensor.buffer];
  }
  if (const model::GraphId known = graph_index_.find(graph); known != kNone) return known;
  if (exact_tensors_ >= kMostExactTensors) return fold(std::move(graph));
  exact_tensors_ += graph.tensors.size();
  return graph_index_.add(std::move(graph));
}

model::GraphId CatalogMerger::fold(model::Graph graph) {
  std::set<uint32_t> buffers;
  uint32_t latest = kNone;
  for (const model::Tensor& tensor : graph.tensors) {
    if (std::exchange(latest, tensor.buffer) != tensor.buffer) buffers.insert(tensor.buffer);
  }
  const auto [entry, is_new] =
      folded_graphs_.try_emplace({graph.family, std::move(buffers)}, catalog_->graphs.next_id());
  if (is_new) return graph_index_.add(std::move(graph));
  model::Graph& folded = catalog_->graphs[entry->second];
  // The table of compute buffers is about the largest.
  if (reach_bytes_of(graph) > reach_bytes_of(folded)) std::swap(folded.tensors, graph.tensors);
  for (size_t index = 0; index < graph.tensors.size(); ++index) {
    model::Tensor& kept = folded.tensors[index];
    kept.varying_axes |= graph.tensors[index].varying_axes;
    for (size_t axis = 0; axis < kept.shape.size(); ++axis)
      kept.varying_axes |= static_cast<uint8_t>(kept.shape[axis] != graph.tensors[index].shape[axis] ? 1U << axis : 0U);
    folded.has_varying_shapes = folded.has_varying_shapes || kept.varying_axes != 0;
  }
  return entry->second;
}

// A kernel's grid follows the shapes, and so does not tell two groups of one graph apart.
bool CatalogMerger::is_same_group(const model::OpGroup& known, const model::OpGroup& own) {
  const auto has_same_name = [&](model::KernelId a, model::KernelId b) {
    return catalog_->kernels[a].name == merged(piece_->kernels[b].name);
  };
  return known.nodes == own.nodes && known.backend == merged(own.backend) &&
         std::ranges::equal(known.kernels, own.kernels, has_same_name);
}

model::GroupId CatalogMerger::merged(model::GroupId id) {
  if (is_one_piece_) return id;
  const model::OpGroup& own = piece_->groups[id];
  const model::GraphId graph = merged(own.graph);
  const model::GroupId known = group_index_.find(graph, own.nodes.front(), [&](const model::OpGroup& other) {
    return !own.stated_work && is_same_group(other, own);
  });
  if (known != kNone) return known;
  model::OpGroup group = own;
  group.graph = graph;
  group.backend = merged(own.backend);
  for (model::KernelId& kernel : group.kernels) kernel = merged(kernel);
  if (group.stated_work) group.stated_work->dtype = merged(group.stated_work->dtype);
  return group_index_.add(std::move(group));
}

model::KernelId CatalogMerger::merged(model::KernelId id) {
  if (is_one_piece_) return id;
  model::Kernel kernel = piece_->kernels[id];
  kernel.name = merged(kernel.name);
  std::string key;
  base::append_bytes(key, kernel.name, kernel.grid, kernel.block, kernel.registers, kernel.shared_bytes);
  const auto [entry, is_new] = known_kernels_.try_emplace(std::move(key), catalog_->kernels.next_id());
  if (is_new) catalog_->kernels.add(kernel);
  return entry->second;
}

}  // namespace opscope::analyze
