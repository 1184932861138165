// Calls into a runtime that is built on ggml.
#pragma once

#include "record/ggml/scopes.h"
#include "record/hook/forwarder.h"

namespace opscope::record::ggml {

// The calling thread is in such a call for as long as this lives.
class CallScope {
 public:
  __attribute__((always_inline)) CallScope() : outermost_(this_thread.call), lane_(enter()), open_(lane_) {}

  // Null if the call is inside another, or nothing is being recorded; the others then do nothing.
  Lane* lane() const { return lane_; }
  void begin(capture::CallKind kind, const void* context = nullptr, uint32_t tokens = 0) const {
    if (lane_) lane_->events.add(capture::CallBegin{Clock::now(), kind, address_of(context), tokens});
  }
  void end(int32_t status) const {
    if (lane_) lane_->events.add(capture::CallEnd{Clock::now(), status});
  }

 private:
  Lane* enter() const {
    if (!outermost_) return nullptr;
    this_thread = {.call = this_thread.call};
    return begin_activity(true);
  }

  Outermost outermost_;
  Lane* lane_;
  OpenScope open_;
};

// Serves a function that returns a model, or null.
inline void* on_load(Call<void*, kManyStackWords>& call) {
  const CallScope scope;
  scope.begin(capture::CallKind::kLoadModel);
  void* model = call.proceed();
  scope.end(model ? 0 : -1);
  return model;
}

}  // namespace opscope::record::ggml
