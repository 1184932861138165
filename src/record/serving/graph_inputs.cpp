// Reads a batch from a language model's graph, where no call of llama.cpp can be seen, as in Ollama.
//
// The inputs are found by the nodes that use them, since Ollama's own engine names none. In the order of the graph:
//
//   GET_ROWS of token_embd         the tokens
//   the first ROPE                 their positions
//   the first SET_ROWS             the rows of the KV cache that they go to
//   the first attention's mask     which earlier rows each token sees, and so its sequence
//   GET_ROWS of a computed tensor  the tokens whose logits are wanted
//
// An input of a split on a device is read where the scheduler copied it from. The device is never asked.
#include <cmath>
#include <cstring>

#include "capture/serving_records.h"
#include "record/ggml/scopes.h"
#include "record/serving/batches.h"
#include "record/serving/repeats.h"
#include "record/serving/sequence_tracker.h"
#include "record/serving/serving.h"

namespace opscope::record::serving {
namespace {

using ggml::Library;
using ggml::this_thread;
using ggml::abi::Tensor;

constexpr size_t kMostTokens = 8192;
// ggml's numbers for these types are part of the GGUF format.
constexpr int32_t kF16 = 1;
constexpr int32_t kI32 = 26;
constexpr int32_t kI64 = 27;

enum class Role : uint8_t { kNotAsked, kOther, kInput, kGetRows, kRope, kSetRows, kSoftMax, kFlashAttention };
enum class Awaited : uint8_t { kNothing, kPositions, kRows, kMask, kOutputs };

struct Upload {
  const Tensor* destination;
  const void* data;
  size_t bytes;
};

struct Part {
  capture::BatchSequence record;
  size_t first_token;
  int32_t shift;
  bool is_new;
};

// Which rows of the cache each token of the batch attends to.
class Mask {
 public:
  Mask(const Tensor& mask, const void* data, const Tensor& keys, size_t tokens)
      : mask_(mask),
        data_(static_cast<const char*>(data)),
        tokens_per_stream_(tokens / static_cast<size_t>(mask.shape[3])),
        first_row_(static_cast<int64_t>(keys.view_offset / keys.strides[1])),
        rows_per_stream_(static_cast<int64_t>(keys.strides[3] / keys.strides[1])) {}

  static bool fits(const Tensor& mask, const Tensor& keys, size_t tokens) {
    const auto streams = static_cast<size_t>(mask.shape[3]);
    return (mask.type == ggml::abi::kF32 || mask.type == kF16) && keys.view_source && keys.strides[1] > 0 &&
           streams > 0 && tokens % streams == 0 && tokens / streams <= static_cast<size_t>(mask.shape[1]) &&
           mask.shape[2] > 0;
  }

  bool shows(size_t token, int64_t row) const {
    const size_t stream = token / tokens_per_stream_;
    const int64_t column = row - first_row_ - static_cast<int64_t>(stream) * rows_per_stream_;
    if (column < 0 || column >= mask_.shape[0]) return false;
    const char* value = data_ + stream * mask_.strides[3] + token % tokens_per_stream_ * mask_.strides[1] +
                        static_cast<size_t>(column) * mask_.strides[0];
    constexpr uint16_t kHalfMinusInfinity = 0xFC00;
    const float minus_infinity = -INFINITY;
    return mask_.type == kF16 ? std::memcmp(value, &kHalfMinusInfinity, 2) != 0
                              : std::memcmp(value, static_cast<const void*>(&minus_infinity), 4) != 0;
  }

 private:
  const Tensor& mask_;
  const char* data_;
  size_t tokens_per_stream_;
  int64_t first_row_;
  int64_t rows_per_stream_;
};

// Follows one graph at a time, through its splits. All zeros are a reader that awaits nothing.
class InputReader {
 public:
  // Returns whether more of the batch is expected in a later split.
  bool read(Lane& lane, const Library& library, const ggml::abi::Graph& split) {
    if (std::exchange(library_, &library) != &library) roles_.fill(Role::kNotAsked);
    if (lane_ != &lane || graph_serial_ != this_thread.graph_serial) awaited_ = Awaited::kNothing;
    const std::span<Tensor* const> nodes(split.nodes, static_cast<size_t>(split.node_count));
    for (const Tensor* node : nodes) {
      if (awaited_ != Awaited::kNothing) {
        take(*node);
      } else if (!begin(lane, *node) && node == nodes[std::min(kMostNodesBeforeTokens, nodes.size() - 1)]) {
        break;
      }
      if (std::exchange(is_complete_, false)) break;
    }
    uploads_.size = 0;
    return awaited_ != Awaited::kNothing;
  }

  void note_upload(const Upload& upload) {
    if (awaited_ != Awaited::kNothing && graph_serial_ == this_thread.graph_serial) uploads_.push(upload);
  }

  std::atomic<bool> is_busy;

 private:
  // Spares the graphs of other kinds of model a pass over all their nodes.
  static constexpr size_t kMostNodesBeforeTokens = 16;

  Role role_of(const Tensor& tensor) {
    if (static_cast<size_t>(tensor.op) >= roles_.size()) return Role::kOther;
    Role& role = roles_[static_cast<size_t>(tensor.op)];
    if (role != Role::kNotAsked) return role;
    const std::string_view name = library_->op_name(tensor.op);
    return role = name == "NONE"             ? Role::kInput
                  : name == "GET_ROWS"       ? Role::kGetRows
                  : name == "ROPE"           ? Role::kRope
                  : name == "SET_ROWS"       ? Role::kSetRows
                  : name == "SOFT_MAX"       ? Role::kSoftMax
                  : name == "FLASH_ATTN_EXT" ? Role::kFlashAttention
                                             : Role::kOther;
  }

  // Null unless all of the tensor's values are in the host's memory now.
  const void* values_of(const Tensor& input) {
    if (role_of(input) != Role::kInput) return nullptr;
    for (const Upload& upload : uploads_) {
      if (upload.destination == &input && upload.bytes == library_->tensor_bytes(&input)) return upload.data;
    }
    return input.buffer && library_->on_host(input) ? input.data : nullptr;
  }

  bool is_list(const Tensor* tensor) {
    return tensor && (tensor->type == kI32 || tensor->type == kI64) && role_of(*tensor) == Role::kInput &&
           tensor->shape[0] >= 0 && tensor->shape[1] == 1 && tensor->shape[2] == 1 && tensor->shape[3] == 1;
  }

  template <class Number>
  bool copy_list(const Tensor* list, size_t count, std::array<Number, kMostTokens>& out) {
    if (!is_list(list) || count > std::min(static_cast<size_t>(list->shape[0]), kMostTokens)) return false;
    const void* values = count > 0 ? values_of(*list) : nullptr;
    for (size_t i = 0; values && i < count; ++i) {
      out[i] = static_cast<Number>(list->type == kI32 ? static_cast<const int32_t*>(values)[i]
                                                      : static_cast<const int64_t*>(values)[i]);
    }
    return values || count == 0;
  }

  bool begin(Lane& lane, const Tensor& node) {
    if (role_of(node) != Role::kGetRows || !node.sources[0] || !is_list(node.sources[1]) ||
        std::string_view(library_->tensor_name(node.sources[0])).find("token_embd") == std::string_view::npos)
      return false;
    uploads_.size = 0;
    count_ = static_cast<size_t>(node.sources[1]->shape[0]);
    if (count_ == 0 || !copy_list(node.sources[1], count_, tokens_)) return false;
    lane_ = &lane;
    graph_serial_ = this_thread.graph_serial;
    awaited_ = Awaited::kPositions;
    return true;
  }

  void take(const Tensor& node) {
    const Role role = role_of(node);
    const auto go_on = [&](bool was_read, Awaited next) {
      awaited_ = was_read ? next : Awaited::kNothing;
      is_complete_ = awaited_ == Awaited::kNothing;
    };
    const Tensor* second = node.sources[1];
    if (awaited_ == Awaited::kPositions && role == Role::kRope) {
      go_on(copy_list(second, count_, positions_), Awaited::kRows);
    } else if (awaited_ == Awaited::kRows && role == Role::kSetRows && is_list(second) &&
               static_cast<size_t>(second->shape[0]) == count_) {
      go_on(copy_list(second, count_, rows_), Awaited::kMask);
    } else if (awaited_ == Awaited::kMask && role == Role::kFlashAttention) {
      go_on(find_sequences(node.sources[3], second), Awaited::kOutputs);
    } else if (awaited_ == Awaited::kMask && role == Role::kSoftMax && second && node.sources[0]) {
      go_on(find_sequences(second, node.sources[0]->sources[0]), Awaited::kOutputs);
    } else if (awaited_ == Awaited::kOutputs && role == Role::kGetRows && picks_outputs(node)) {
      const auto outputs = static_cast<size_t>(second->shape[0]);
      if (copy_list(second, outputs, outputs_)) write(outputs);
      go_on(true, Awaited::kNothing);
    }
  }

  // Experts' weights and recurrent states are picked with GET_ROWS too.
  bool picks_outputs(const Tensor& node) {
    const Tensor* table = node.sources[0];
    return table && is_list(node.sources[1]) && table->shape[0] > 1 && static_cast<size_t>(table->shape[1]) == count_ &&
           table->shape[2] == 1 && !(table->view_source && role_of(*table->view_source) == Role::kInput);
  }

  bool find_sequences(const Tensor* mask_tensor, const Tensor* keys) {
    // Its conversion to half precision may not have been computed yet.
    if (mask_tensor && role_of(*mask_tensor) != Role::kInput) mask_tensor = mask_tensor->sources[0];
    const void* values =
        mask_tensor && keys && Mask::fits(*mask_tensor, *keys, count_) ? values_of(*mask_tensor) : nullptr;
    if (!values) return false;
    const Mask mask(*mask_tensor, values, *keys, count_);
    cache_ = mix(address_of(keys->view_source->buffer), address_of(keys->view_source->data)) | 1;
    cache_rows_ = library_->tensor_bytes(keys->view_source) / keys->strides[1];
    for (size_t i = 0; i < count_; ++i) tracker_.forget_row(cache_, rows_[i]);
    parts_.size = 0;
    for (size_t first = 0, end = 1; first < count_ && !parts_.full(); first = end++) {
      while (end < count_ && int64_t{positions_[end]} == int64_t{positions_[end - 1]} + 1 &&
             mask.shows(end, rows_[end - 1]))
        ++end;
      const int32_t position = std::clamp(positions_[first], 0, INT32_MAX / 2);
      const auto tokens = static_cast<int32_t>(end - first);
      auto& sequence = tracker_.find(cache_, position, [&](int64_t row) { return mask.shows(first, row); });
      parts_.push(
          {{sequence.number, position, tokens, 0}, first, position - sequence.next_position, sequence.last_row < 0});
      sequence.last_row = rows_[end - 1];
      sequence.next_position = position + tokens;
    }
    return true;
  }

  void write(size_t outputs) {
    const Ticks now = Clock::now();
    if (lane_->needs_definition(cache_)) {
      lane_->events.add(capture::ContextInfo{
          .time = now, .context = cache_, .model = "", .context_tokens = static_cast<uint32_t>(cache_rows_)});
    }
    lane_->events.add(capture::GraphBatch{now, cache_, static_cast<uint32_t>(count_)});
    for (Part part : parts_) {
      capture::BatchSequence& record = part.record;
      const size_t end = part.first_token + static_cast<size_t>(record.tokens);
      for (size_t i = 0; i < outputs; ++i) {
        const auto place = static_cast<size_t>(outputs_[i]);
        record.outputs += place >= part.first_token && place < end ? 1 : 0;
      }
      RepeatCounter repeats(cache_, record);
      for (size_t i = part.first_token; i < end; ++i) repeats.add(tokens_[i]);
      repeats.finish();
      if (part.is_new || part.shift < 0) {
        const auto kind = part.is_new ? capture::SequenceMarkKind::kBegin : capture::SequenceMarkKind::kShift;
        lane_->events.add(capture::SequenceMark{now, kind, cache_, record.sequence, part.shift});
      }
      lane_->events.add(record);
    }
  }

  const Library* library_;
  std::array<Role, 256> roles_;
  SequenceTracker tracker_;

  Lane* lane_;
  uint64_t graph_serial_;
  Awaited awaited_;
  bool is_complete_;
  capture::List<Upload, 32> uploads_;  // since the graph's previous split
  size_t count_;
  uint64_t cache_;
  size_t cache_rows_;
  capture::List<Part, kMostSequences> parts_;
  std::array<int32_t, kMostTokens> tokens_;
  std::array<int32_t, kMostTokens> positions_;
  std::array<int32_t, kMostTokens> outputs_;
  std::array<int64_t, kMostTokens> rows_;
};

// Set while this thread is between two splits of the graph that the reader follows.
constinit thread_local InputReader* reading = nullptr;

// A thread that finds the reader in use goes without, and its graph is then one whose batch is not known.
template <class Work>
void with_reader(InputReader* reader, Work work) {
  if (!reader || reader->is_busy.exchange(true, std::memory_order_acquire)) return;
  work(*reader);
  reader->is_busy.store(false, std::memory_order_release);
}

}  // namespace

void read_graph_inputs(Lane& lane, const Library& library, const ggml::abi::Graph& split) {
  static auto* const reader = static_cast<InputReader*>(reserve_memory(sizeof(InputReader)));
  reading = nullptr;
  with_reader(reader, [&](InputReader& it) { reading = it.read(lane, library, split) ? &it : nullptr; });
}

void note_upload(const Tensor& destination, const void* data, size_t bytes) {
  with_reader(reading, [&](InputReader& it) { it.note_upload({&destination, data, bytes}); });
}

}  // namespace opscope::record::serving
