// Buffers' lifetimes, and every way in which data gets into or out of them.
#include "record/ggml/backend_names.h"
#include "record/ggml/hooks.h"
#include "record/ggml/scopes.h"
#include "record/serving/serving.h"

namespace opscope::record::ggml {
namespace {

using abi::Backend;
using abi::Buffer;
using abi::Tensor;

std::atomic<uint64_t> buffer_changes = 0;
constinit thread_local const void* allocating = nullptr;

// A null source or destination is the program's own memory.
struct Transfer {
  const Tensor* source;
  const Tensor* destination;
  size_t bytes;  // 0 for the whole of the source
  Backend* queued_on;
};

struct BufferFacts {
  const Buffer* buffer = nullptr;
  uint64_t graph_serial = 0;
  std::string_view name;
  bool is_on_host = true;
};

// A graph's inputs go to the same buffer one after another, while the device waits. No buffer is freed within a graph.
BufferFacts facts_of(const Library& library, const Tensor* tensor) {
  static constinit thread_local BufferFacts latest;
  Buffer* buffer = !tensor ? nullptr : tensor->view_source ? tensor->view_source->buffer : tensor->buffer;
  if (!buffer) return {};
  if (buffer != latest.buffer || !this_thread.graph || this_thread.graph_serial != latest.graph_serial)
    latest = {buffer, this_thread.graph_serial, library.buffer_name(buffer), library.in_host_memory(buffer)};
  return latest;
}

void log_transfer(const Module* module, Ticks start, const Transfer& transfer) {
  const Ticks end = Clock::now();
  Lane* lane = event_lane();
  const Library* library = lane ? Library::of(module) : nullptr;
  if (!library) return;
  if (transfer.queued_on) busy_backends.add(transfer.queued_on);
  const BufferFacts from = facts_of(*library, transfer.source);
  const BufferFacts to = facts_of(*library, transfer.destination);
  const bool from_device = !from.is_on_host;
  const bool to_device = !to.is_on_host;
  const Tensor* named = transfer.source ? transfer.source : transfer.destination;
  const size_t bytes = transfer.bytes ? transfer.bytes : library->tensor_bytes(named);
  if (transfer.queued_on && to_device) this_thread.queued_upload_bytes += bytes;
  lane->events.add(capture::Copy{
      start, end - start, static_cast<capture::Direction>((to_device ? 1 : 0) | (from_device ? 2 : 0)), bytes,
      transfer.queued_on ? announce_backend(*lane, *library, transfer.queued_on) : 0, library->tensor_name(named),
      to_device || !transfer.source ? to.name : from.name, from_device && to_device ? from.name : std::string_view()});
}

// One copy may be made of others, and counts once. A function that returns false has left the copy to another.
template <class Result>
__attribute__((always_inline)) inline Result timed(Call<Result>& call, auto* owner, const Transfer& transfer) {
  if (hooks_are_withdrawn()) restore(call.module, owner);
  const Outermost outermost(this_thread.transfer);
  const Ticks start = Clock::now();
  const bool wanted = outermost && !this_thread.split;
  if constexpr (std::is_void_v<Result>) {
    call.proceed();
    if (wanted) log_transfer(call.module, start, transfer);
  } else {
    const bool copied = call.proceed();
    if (wanted && copied) log_transfer(call.module, start, transfer);
    return copied;
  }
}

Backend* queue_of(Backend* backend) { return backend; }
Backend* queue_of(Buffer* /*buffer*/) { return nullptr; }

// The functions of buffers and those of backends differ only in their first argument.
template <class Owner, bool kUpload>
void on_range(Call<void>& call, Owner* owner, Tensor* tensor, void* data, size_t offset, size_t bytes) {
  if (bytes == 0) return call.proceed();
  if (kUpload && offset == 0 && !this_thread.call) serving::note_upload(*tensor, data, bytes);
  timed(call, owner, {kUpload ? nullptr : tensor, kUpload ? tensor : nullptr, bytes, queue_of(owner)});
}

template <class Owner, bool kUpload>
void on_rows(Call<void>& call, Owner* owner, Tensor* tensor, void* /*data*/, size_t /*offset*/, size_t row_bytes,
             size_t rows) {
  timed(call, owner, {kUpload ? nullptr : tensor, kUpload ? tensor : nullptr, row_bytes * rows, queue_of(owner)});
}

// A batch is one copy, under its first tensor's name.
template <bool kUpload>
void on_ranges(Call<void>& call, Buffer* buffer, Tensor** tensors, void** /*data*/, const size_t* /*offsets*/,
               const size_t* sizes, size_t count) {
  size_t bytes = 0;
  for (size_t i = 0; i < count; ++i) bytes += sizes[i];
  if (bytes == 0) return call.proceed();
  timed(call, buffer, {kUpload ? nullptr : tensors[0], kUpload ? tensors[0] : nullptr, bytes, nullptr});
}

bool on_copy(Call<bool>& call, Buffer* buffer, Tensor* source, Tensor* destination) {
  return timed(call, buffer, {source, destination, 0, nullptr});
}

bool on_copy_many(Call<bool>& call, Buffer* buffer, Tensor** sources, Tensor** destinations, size_t count) {
  const Library* library = count > 0 ? Library::of(call.module) : nullptr;
  if (!library) return call.proceed();
  size_t bytes = 0;
  for (size_t i = 0; i < count; ++i) bytes += library->tensor_bytes(sources[i]);
  return timed(call, buffer, {sources[0], destinations[0], bytes, nullptr});
}

bool is_outside_tensor_split() { return !this_thread.tensor_split; }

bool on_copy_queued(Call<bool>& call, Backend* from, Backend* to, Tensor* source, Tensor* destination) {
  return timed(call, from, {source, destination, 0, to});
}

// Serves each function that returns a new buffer.
Buffer* on_allocate(Call<Buffer*>& call) {
  // One kind of buffer may be made by allocating another and renaming it.
  const Outermost outermost(allocating);
  Buffer* buffer = call.proceed();
  Lane* lane = outermost && buffer ? event_lane() : nullptr;
  const Library* library = lane ? Library::of(call.module) : nullptr;
  if (!library || library->buffer_bytes(buffer) == 0) return buffer;
  buffer_changes.fetch_add(1, std::memory_order_relaxed);
  watch_buffer(*library, buffer);
  lane->events.add(capture::BufferAlloc{Clock::now(), address_of(buffer), library->buffer_name(buffer),
                                        library->buffer_bytes(buffer), library->in_host_memory(buffer)});
  return buffer;
}

// A buffer of a tensor split has no memory of its own. It allocates one on each device, and those are recorded.
Buffer* on_allocate_of_type(Call<Buffer*>& call, void* type) {
  const Library* library = type && event_lane() ? Library::of(call.module) : nullptr;
  const char* name = library && library->buffer_type_name ? library->buffer_type_name(type) : nullptr;
  if (!name || !is_split_over_devices(name)) return on_allocate(call);
  Buffer* buffer = call.proceed();
  if (buffer) watch_buffer(*library, buffer);
  return buffer;
}

void on_free(const Module* /*module*/, Buffer* buffer) {
  drop_abandoned_split();
  if (Lane* lane = buffer ? event_lane() : nullptr) {
    buffer_changes.fetch_add(1, std::memory_order_relaxed);
    lane->events.add(capture::BufferFree{Clock::now(), address_of(buffer)});
  }
}

void wrap_words(void* object, const Library& library, std::initializer_list<std::pair<size_t, Wrapper>> entries) {
  for (const auto& [word, wrapper] : entries) {
    if (word != 0) wrap_entry(abi::words_of(object)[word], wrapper, wrapping_for(library));
  }
}

constexpr std::array kHooks = {
    Hook{"ggml_backend_buft_alloc_buffer", kForward<on_allocate_of_type>},
    Hook{"ggml_backend_dev_buffer_from_host_ptr", kForward<on_allocate>},
    Hook{"ggml_backend_buffer_free", kWatch<on_free>},
};

}  // namespace

uint64_t buffer_generation() { return buffer_changes.load(std::memory_order_relaxed); }

// Some backends recognise their own buffers by `free_buffer`, so that entry must stay as it is.
void watch_buffer(const Library& library, Buffer* buffer) {
  const abi::BufferLayout* layout = library.layout_of(buffer);
  if (!layout) {
    note("unknown-buffer-layout",
         "This ggml's buffer interface is newer than opscope knows, so copies were not recorded. Update opscope.");
    return;
  }
  wrap_words(buffer, library,
             {{layout->set, kForward<on_range<Buffer, true>>},
              {layout->get, kForward<on_range<Buffer, false>>},
              {layout->set_2d, kForward<on_rows<Buffer, true>>},
              {layout->get_2d, kForward<on_rows<Buffer, false>>},
              {layout->set_many, kForward<on_ranges<true>>},
              {layout->get_many, kForward<on_ranges<false>>},
              {layout->copy, kForward<on_copy>},
              {layout->copy_many, kForward<on_copy_many>}});
}

void watch_backend_copies(const Library& library, Backend* backend, const abi::BackendLayout& layout) {
  wrap_words(backend, library,
             {{layout.set_async, kForward<on_range<Backend, true>>},
              {layout.get_async, kForward<on_range<Backend, false>>},
              {layout.set_2d_async, kForward<on_rows<Backend, true>>},
              {layout.get_2d_async, kForward<on_rows<Backend, false>>},
              {layout.copy_async, kForwardIf<on_copy_queued, is_outside_tensor_split>}});
}

std::span<const Hook> buffer_hooks() { return kHooks; }

}  // namespace opscope::record::ggml
