// The hook on ggml_is_empty, through which a collector follows its backend's loop over the nodes.
#pragma once

#include <optional>

#include "record/device/node_cursor.h"
#include "record/ggml/library.h"
#include "record/hook/installer.h"

namespace opscope::record::device {

std::span<const Hook> node_hooks();

// Tells which op is launching, on the thread that starts it and until it is stopped.
class NodeFollower {
 public:
  // `end_op(owner)`, if given, is called when the loop moves on from an op that has launched something.
  explicit NodeFollower(void (*end_op)(void* owner) = nullptr, void* owner = nullptr)
      : end_op_(end_op), owner_(owner) {}
  ~NodeFollower() { stop(); }
  NodeFollower(const NodeFollower&) = delete;
  NodeFollower& operator=(const NodeFollower&) = delete;

  void start(const ggml::Library& library, const ggml::abi::Graph& graph);
  void stop();
  explicit operator bool() const { return cursor_.has_value(); }

  // Returns the first node of the op that made the launch.
  uint32_t saw_launch() {
    cursor_->saw_launch();
    return cursor_->node();
  }
  bool has_launched() const { return cursor_ && cursor_->has_launched(); }
  bool has_seen_a_node() const { return saw_any_node_; }
  // False, after a note to the user, if the backend has never asked about a node.
  bool was_followed() const;

  void saw_node(const ggml::abi::Tensor* node) {
    saw_any_node_ = true;
    if (cursor_ && cursor_->saw_node(node) && end_op_) end_op_(owner_);
  }

 private:
  struct DoesWork {
    const ggml::Library* library;
    bool operator()(const ggml::abi::Tensor& node) const { return library->does_work(node); }
  };

  void (*end_op_)(void*);
  void* owner_;
  std::optional<NodeCursor<DoesWork>> cursor_;
  bool saw_any_node_ = false;
};

}  // namespace opscope::record::device
