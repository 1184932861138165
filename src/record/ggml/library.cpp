#include "record/ggml/library.h"

#include <bit>
#include <cstdlib>
#include <string>

#include "record/ggml/backend_names.h"
#include "record/ggml/scopes.h"

namespace opscope::record::ggml {
namespace {

constexpr size_t kTrialBytes = size_t{64} << 10;
using abi::kF32;

bool has_required_functions(const Library& l) {
  return l.init && l.free && l.new_tensor_2d && l.add && l.view_1d && l.scale && l.new_graph && l.build_graph &&
         l.graph_nodes && l.tensor_name && l.tensor_data && l.tensor_bytes && l.op_name && l.op_description &&
         l.type_name && l.block_bytes && l.block_elements && l.buffer_name && l.buffer_bytes && l.buffer_base &&
         l.buffer_usage && l.buffer_is_host && l.buffer_type && l.backend_name && l.backend_device &&
         l.device_description && l.device_memory && l.backend_count && l.backend_at;
}

// Addresses are compared before anything is passed back to the library, which would trust a misread op or type.
bool layout_matches(const Library& library, const TrialGraph& trial) {
  const abi::Tensor& sum = *trial.sum;
  return library.tensor_name(&sum) == sum.name.data() && library.tensor_data(&sum) == sum.data && sum.type == kF32 &&
         !sum.buffer && sum.shape == std::array<int64_t, 4>{3, 2, 1, 1} &&
         sum.strides == std::array<size_t, 4>{4, 12, 24, 24} && sum.sources[0] == trial.a &&
         sum.sources[1] == trial.b && trial.view->view_source == trial.scaled && trial.view->view_offset == 12 &&
         trial.scaled->parameters[0] == std::bit_cast<int32_t>(2.0F) && trial.graph->node_count == 3 &&
         trial.graph->nodes == library.graph_nodes(trial.graph) &&
         address_of(trial.graph->nodes) - address_of(trial.graph) <= sizeof(abi::Oversized<abi::Graph>) && sum.op > 0 &&
         sum.op < 16 && std::string_view(library.op_name(sum.op)) == "ADD";
}

template <class Layout, size_t N>
const Layout* find_layout(const std::array<Layout, N>& layouts, size_t Layout::*word, void* object, void* expected) {
  for (const Layout& layout : layouts) {
    if (expected && abi::words_of(object)[layout.*word] == expected) return &layout;
  }
  return nullptr;
}

void note_refusal(const Library& library) {
  if (library.module.embedded("ggml_init") && !has_required_functions(library)) {
    return note(
        "missing-functions",
        "The linker has dropped functions of this static ggml that opscope needs, so it was left alone. Link the "
        "CMake target opscope::recorder into the program, which keeps them.");
  }
  note("unknown-layout",
       "This build of ggml lays out its tensors or graphs in a way that opscope does not know, so it was left alone. "
       "Builds since June 2025 are supported; for a newer one, update opscope.");
}

}  // namespace

TrialGraph::TrialGraph(const Library& library) : library_(library), memory_(std::calloc(kTrialBytes, 1)) {
  if (memory_) context_ = library.init({kTrialBytes, memory_, false});
  if (!context_) return;
  a = library.new_tensor_2d(context_, kF32, 3, 2);
  b = library.new_tensor_2d(context_, kF32, 3, 2);
  sum = a && b ? library.add(context_, a, b) : nullptr;
  scaled = sum ? library.scale(context_, sum, 2.0F) : nullptr;
  view = scaled ? library.view_1d(context_, scaled, 3, 12) : nullptr;
  if (!view) return;
  const Ticks hosts_graph = this_thread.building_since;
  graph = library.new_graph(context_, 16, false);
  this_thread.building_since = hosts_graph;
  if (graph) library.build_graph(graph, view);
}

TrialGraph::~TrialGraph() {
  if (context_) library_.free(context_);
  std::free(memory_);
}

Library::Library(const Module& owner) : module(owner) {
  if (!has_required_functions(*this)) return;
  const TrialGraph trial(*this);
  usable = trial.graph && layout_matches(*this, trial);
  if (!usable) return;
  has_compute_flag = trial.sum->flags & abi::kComputeFlag;
  // A new graph's list of nodes follows the structure directly, which tells the structure's size.
  graph_bytes = address_of(trial.graph->nodes) - address_of(trial.graph);
  has_graph_uid = graph_bytes == (abi::kGraphUidWord + 1) * 8 &&
                  reinterpret_cast<const uint64_t*>(trial.graph)[abi::kGraphUidWord] == 0;
  // The number of ops is not exported. Every version has at least this many, and these among those before GET_ROWS.
  constexpr int32_t kFewestOps = 64;
  for (int32_t op = 0; op < kFewestOps; ++op) {
    const std::string_view name = op_name(op);
    view_ops[op] = name == "NONE" || name == "VIEW" || name == "RESHAPE" || name == "PERMUTE" || name == "TRANSPOSE";
    if (name == "MUL_MAT_ID") mul_mat_id_op = op;
    if (name == "GET_ROWS") break;
  }
}

bool Library::accepts(const Module& module) {
  const Library library(module);
  if (!library.usable) note_refusal(library);
  return library.usable;
}

const Library* Library::of(const Module* module) {
  const auto* library = per_module<Library>(module);
  if (library && !library->usable) note_refusal(*library);
  return library && library->usable ? library : nullptr;
}

abi::Oversized<abi::Graph> Library::view_of_node(const abi::Graph& graph, int index) const {
  abi::Oversized<abi::Graph> view{};
  std::memcpy(&view, &graph, graph_bytes);
  view.head.nodes += index;
  view.head.node_count = 1;
  if (has_graph_uid) reinterpret_cast<uint64_t*>(&view)[abi::kGraphUidWord] = 0;
  return view;
}

void Library::synchronize(abi::Backend* backend) const {
  reinterpret_cast<void (*)(abi::Backend*)>(abi::words_of(backend)[layout_of(backend)->synchronize])(backend);
}

bool Library::on_host(const abi::Tensor& tensor) const {
  abi::Buffer* buffer = tensor.view_source ? tensor.view_source->buffer : tensor.buffer;
  return !buffer || in_host_memory(buffer);
}

// Buffers of repacked weights deny being host buffers, because their contents cannot be read back.
bool Library::in_host_memory(abi::Buffer* buffer) const {
  const std::string_view name = buffer_name(buffer);
  return name.starts_with("CPU") || name == "AMX" || (!is_split_over_devices(name) && buffer_is_host(buffer));
}

bool Library::can_be_read(const abi::Tensor& tensor) const {
  abi::Buffer* buffer = tensor.view_source ? tensor.view_source->buffer : tensor.buffer;
  return tensor.data && !(buffer && is_split_over_devices(buffer_name(buffer)));
}

const abi::BackendLayout* Library::layout_of(abi::Backend* backend) const {
  constexpr auto kWord = &abi::BackendLayout::device;
  abi::Device* device = backend_device(backend);
  const abi::BackendLayout* layout = find_layout(abi::kBackendLayouts, kWord, backend, device);
  return layout || !is_ollamas ? layout : find_layout(abi::kOllamaBackendLayouts, kWord, backend, device);
}

const abi::BufferLayout* Library::layout_of(abi::Buffer* buffer) const {
  return find_layout(abi::kBufferLayouts, &abi::BufferLayout::type, buffer, buffer_type(buffer));
}

}  // namespace opscope::record::ggml
