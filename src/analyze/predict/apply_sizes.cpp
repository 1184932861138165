// Another depth, and batches of another size: for slots, drafts or a prompt.
#include "analyze/predict/changer.h"

namespace opscope::analyze {
namespace {

// llama.cpp views its KV cache in steps of this many positions.
constexpr int64_t kViewedKeysStep = 256;
// The host fills the attention mask anew for each token, and uploads it.
constexpr double kMaskNsPerKey = 1;
constexpr double kDoubtOfMask = 4;  // times that, since it depends much on the host and the build

class SizeChanger : Changer {
 public:
  using Changer::Changer;

  void run() {
    if (change_.depth) set_depth(*change_.depth);
    if (change_.slots && is_decode_) set_slots(*change_.slots);
    if (change_.draft_tokens && is_decode_) set_draft(*change_.draft_tokens);
    if (change_.microbatch_tokens && !is_decode_) set_microbatch(*change_.microbatch_tokens);
  }

 private:
  void set_depth(int64_t depth) {
    // A benchmark's tokens follow the depth, and a server's are spread over all its conversations.
    constexpr double kMostTokensPast = 256;
    if (situation_.cache.hides_window && depth >= situation_.context.context_tokens / situation_.cache.streams)
      return refuse(
          "some layers have a sliding window, and the run's context is too short to show its size; record one of 8192 "
          "tokens");
    const auto first = static_cast<double>(recorded_.stage->steps.depths.value_or(DepthRange()).first);
    double added_keys = 0;
    for (OpWork& work : load_.ops) {
      const int64_t viewed = viewed_keys_of(catalog_, work.graph);
      if (viewed == 0) continue;
      const double live = work.live_key_share * static_cast<double>(viewed);
      const auto own = [&](double keys) {
        return is_decode_ ? std::clamp(keys - first, 0.0, kMostTokensPast) : std::max(keys - first, 0.0);
      };
      const bool knows_live_keys = work.live_key_share < 1;
      const double reach = is_decode_ && knows_live_keys ? own(live) : own(static_cast<double>(viewed));
      int64_t keys =
          std::max<int64_t>((depth + static_cast<int64_t>(reach) + kViewedKeysStep - 1) / kViewedKeysStep, 1) *
          kViewedKeysStep;
      keys = std::min(keys, window_of(work.graph));
      set_viewed_keys(catalog_, work.graph, keys);
      if (knows_live_keys)
        work.live_key_share =
            std::clamp((static_cast<double>(depth) + own(live)) / static_cast<double>(keys), 1e-3, 1.0);
      added_keys = static_cast<double>(keys - viewed);
    }
    const double mask_ns = kMaskNsPerKey * added_keys * (is_decode_ ? load_.tokens : load_.tokens / 2);
    load_.host_ns = std::max(load_.host_ns + mask_ns, load_.sampling_ns);
    out_.doubt_ns += kDoubtOfMask * std::abs(mask_ns);
  }

  // The cache of a layer with a sliding window is smaller than the context.
  int64_t window_of(const model::Graph& op) const {
    for (const model::Tensor& tensor : std::span(op.tensors).subspan(op.node_count)) {
      const bool is_cache = tensor.view_source == model::kNone && is_kv_cache(catalog_, op, tensor);
      if (is_cache && tensor.shape[1] > 1 &&
          tensor.shape[1] * tensor.shape[2] < int64_t{situation_.context.context_tokens})
        return tensor.shape[1];
    }
    return INT64_MAX;
  }

  bool keeps_a_state(const model::Graph& op) const {
    return std::ranges::any_of(op.tensors, [&](const model::Tensor& tensor) {
      const std::string name = plain_name(catalog_.strings[tensor.name]);
      return name.starts_with("cache_r") || name.starts_with("cache_s");
    });
  }

  // `tokens_for` gives the new size of each recorded batch. A prompt keeps its tokens, and so gets more or fewer
  // graphs.
  void set_batches(Batching batching, const std::function<int64_t(int64_t)>& tokens_for, bool keeps_all_tokens) {
    for (OpWork& work : load_.ops) {
      if (keeps_a_state(work.graph))
        return refuse("the model keeps a recurrent state, whose ops are not known for another batch");
      const int64_t to = work.batch_tokens > 0 ? tokens_for(work.batch_tokens) : 0;
      if (to == 0 || (to == work.batch_tokens && batching != Batching::kSlots)) continue;
      const std::optional<double> calls = set_batch_tokens(catalog_, work.graph, work.batch_tokens, to, batching);
      if (calls)
        work.calls *=
            *calls * (keeps_all_tokens ? static_cast<double>(work.batch_tokens) / static_cast<double>(to) : 1);
      work.batch_tokens = to;
    }
  }

  // Each token of a batch has its logits copied, is sampled and is sent, which is nearly all of the host's work.
  void scale_work_of_outputs(double factor) {
    double logits_ns = 0;
    for (const uint32_t index : recorded_.stage->copies) {
      const CopyTotal& copy = situation_.profile.copies[index];
      if (plain_name(catalog_.strings[copy.copy.tensor]) == "result_output") logits_ns += copy.total_ns;
    }
    // Half of such a copy is its latency.
    load_.gaps_ns += std::min(logits_ns, load_.gaps_ns) / 2 * (factor - 1);
    load_.host_ns *= factor;
  }

  void set_slots(int64_t slots) {
    if (recorded_.stage->computed_tokens != recorded_.stage->tokens || recorded_.drafting_ns > 0)
      return refuse("the run's batches hold drafts; record it without speculation");
    set_batches(
        Batching::kSlots, [&](int64_t /*tokens*/) { return slots; }, false);
    load_.tokens = load_.steps * static_cast<double>(slots);
    scale_work_of_outputs(load_.tokens / recorded_.tokens);
  }

  void set_draft(int64_t most_tokens) {
    const auto& all = situation_.profile.requests.speculation;
    const auto found = all.find(situation_.profile.number_of(recorded_.stage->context));
    if (found == all.end() || found->second.positions.empty() || found->second.has_unknown_tokens)
      return refuse("the run has no drafts whose acceptance is known; record it with speculation");
    const Speculation& seen = found->second;
    const auto recorded_most = static_cast<int64_t>(seen.positions.size());
    // Past the longest recorded draft, each token is drafted and accepted at the rate of the last one.
    double drafted = 0;
    double accepted = 0;
    std::pair<double, double> last = {static_cast<double>(seen.drafts), static_cast<double>(seen.drafts)};
    std::pair<double, double> rates = {1, 1};
    for (int64_t place = 0; place < most_tokens; ++place) {
      if (place < recorded_most) {
        const Speculation::Position& position = seen.positions[static_cast<size_t>(place)];
        rates = {static_cast<double>(position.drafted) / std::max(last.first, 1.0),
                 static_cast<double>(position.accepted) / std::max(last.second, 1.0)};
      }
      last = {last.first * rates.first, last.second * rates.second};
      drafted += last.first;
      accepted += last.second;
      if (place >= recorded_most) out_.doubt_ns += last.second / 2 / load_.tokens * recorded_.total_ns();
    }
    const double answers =
        load_.tokens - static_cast<double>(seen.accepted_tokens);  // in all steps: each gives one token of its own
    const double growth = (answers + drafted) / (answers + static_cast<double>(seen.drafted_tokens));
    const double sequences = std::max(answers / load_.steps, 1.0);
    const bool is_alone = sequences < 1.05;
    set_batches(
        Batching::kOneSequence,
        [&](int64_t tokens) {
          if (is_alone) return tokens == recorded_most + 1 ? most_tokens + 1 : std::min(tokens, most_tokens + 1);
          return std::max<int64_t>(std::llround(static_cast<double>(tokens) * growth), 1);
        },
        false);
    load_.tokens = answers + accepted;
    load_.drafting_ns *= drafted / std::max(static_cast<double>(seen.drafted_tokens), 1.0);
    scale_work_of_outputs(load_.tokens / recorded_.tokens);
  }

  void set_microbatch(int64_t tokens) {
    const int64_t recorded = std::ranges::max(recorded_.ops, {}, &OpWork::batch_tokens).batch_tokens;
    const int64_t most =
        std::min<int64_t>(tokens, std::llround(std::max(load_.tokens / load_.steps, static_cast<double>(recorded))));
    double graphs = 0;
    double new_graphs = 0;
    const auto tokens_for = [&](int64_t own) { return own == recorded ? most : std::min(own, most); };
    for (const OpWork& work : load_.ops) {
      if (work.layer != 0 || work.batch_tokens == 0) continue;
      graphs += work.calls;
      new_graphs +=
          work.calls * static_cast<double>(work.batch_tokens) / static_cast<double>(tokens_for(work.batch_tokens));
    }
    set_batches(Batching::kOneSequence, tokens_for, true);
    // Launches come with each graph, and so does the building of it, which is about half of the host's work.
    const double factor = new_graphs / std::max(graphs, 1e-9);
    load_.gaps_ns = (load_.gaps_ns - load_.upload_ns) * factor + load_.upload_ns;
    load_.host_ns *= (1 + factor) / 2;
    load_.graphs *= factor;
  }
};

}  // namespace

void apply_sizes(const Situation& situation, const Change& change, ChangedWorkload& out) {
  SizeChanger(situation, change, out).run();
}

}  // namespace opscope::analyze
