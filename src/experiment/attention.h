// `--replay`: has a bundle compute the FLASH_ATTN_EXT nodes that fit it.
#pragma once

#include "bundle/player.h"
#include "capture/experiment_records.h"
#include "experiment/attention_knobs.h"
#include "experiment/node.h"

namespace opscope::experiment {

class Attention {
 public:
  explicit Attention(std::string folder) : folder_(std::move(folder)) {}

  // Sees every node. Returns whether it has computed this one.
  bool compute(const Node& node);

 private:
  void open();
  std::string why_refused(const Node& node);
  std::string why_unfit(const Node& node) const;
  void upload(const Node& node, int64_t sequence);
  std::vector<float> replay(const Node& node, capture::AttentionCall& call);

  std::string folder_;
  bundle::Bundle bundle_;
  std::optional<AttentionKnobs> knobs_;
  std::optional<bundle::Player> player_;
  bool has_failed_ = false;
};

}  // namespace opscope::experiment
