// One backend's queue on its device, which takes its work in the order of the host's calls and gives each its time.
#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include "read/capture/device/awaited_ends.h"

namespace opscope::read {

// From the call that launches a graph to its first kernel, on an idle device.
constexpr int64_t kLaunchLatencyNs = 10'000;

class Queue {
 public:
  Queue(model::Trace& trace, uint16_t track, bool is_remote) : trace_(trace), track_(track), is_remote_(is_remote) {}

  uint16_t track() const { return track_; }
  void add_untimed(uint32_t span) { untimed_.push_back(span); }

  // A copy from another device begins when that has computed the tensor, whatever this queue is doing. This queue's
  // next split waits for it.
  void add_peer_copy(uint32_t index, int64_t source_done_ns) {
    peer_copies_.push_back(index);
    peer_start_ns_ = std::max({peer_start_ns_, source_done_ns, trace_.spans[index].start_ns});
    peer_bytes_ += trace_.copies[trace_.spans[index].subject].bytes;
  }

  void add_stamped(uint32_t index, int64_t submitted_ns, int64_t start_ns, int64_t duration_ns) {
    // Only if nothing else held the split up does its start show how long the copies took.
    if (!peer_copies_.empty() && std::max(submitted_ns + kLaunchLatencyNs, free_ns_) <= peer_start_ns_) {
      std::deque<int64_t>& recent_ns = recent_peer_ns_[peer_bytes_];
      recent_ns.push_front(std::max<int64_t>(start_ns - peer_start_ns_, 0));
      recent_ns.resize(std::min(recent_ns.size(), kRecentPeerCopies));
      place_peer_copies(start_ns, recent_ns.front());
    }
    add_timed(index, start_ns, duration_ns, model::Method::kDeviceStamps);
  }

  void add_timed(uint32_t index, int64_t start_ns, int64_t duration_ns, model::Method method) {
    settle(start_ns);
    move(index, start_ns, start_ns + duration_ns, method);
  }

  void add_timed_end(uint32_t index, int64_t submitted_ns, int64_t end_ns,
                     model::Method method = model::Method::kDeviceStamps) {
    const int64_t start_ns = std::min(earliest_start_ns(index, submitted_ns), end_ns);
    add_timed(index, start_ns, end_ns - start_ns, method);
  }

  // If the host did not see it end, it is taken to have been like the last run of its graph, or else the last split.
  void add_unstamped(uint32_t index, int64_t submitted_ns, std::optional<int64_t> end_ns, int64_t next_wait_end_ns) {
    const auto twin = last_ns_of_graph_.find(trace_.splits[trace_.spans[index].subject].graph);
    const int64_t duration_ns = twin == last_ns_of_graph_.end() ? last_split_ns_ : twin->second;
    const int64_t guess_ns = std::min(earliest_start_ns(index, submitted_ns) + duration_ns, next_wait_end_ns);
    add_timed_end(index, submitted_ns, std::max(end_ns.value_or(guess_ns), submitted_ns), model::Method::kInferred);
  }

  // Everything queued so far had finished by `done_ns`.
  void settle(int64_t done_ns) {
    place_peer_copies(done_ns, usual_peer_ns());
    if (is_remote_) settle_unanswered(done_ns);
    double remaining = 0;
    for (const uint32_t index : untimed_) remaining += weight(trace_.spans[index]);
    for (const uint32_t index : untimed_) {
      const model::Span& span = trace_.spans[index];
      const int64_t start_ns = std::min(std::max(span.start_ns, free_ns_), done_ns);
      const double share = std::min(weight(span) / remaining, 1.0);
      remaining = std::max(remaining - weight(span), 1.0);
      move(index, start_ns, start_ns + static_cast<int64_t>(share * static_cast<double>(done_ns - start_ns)),
           model::Method::kInferred);
    }
    untimed_.clear();
  }

  // Work that nobody waited for is known only as far as its call.
  void finish() {
    place_peer_copies(INT64_MAX, usual_peer_ns());
    if (!untimed_.empty()) settle(std::max(trace_.spans[untimed_.back()].end_ns(), free_ns_));
  }

 private:
  static constexpr size_t kRecentPeerCopies = 5;

  // Once it had been launched, the queue was free, and its inputs had come.
  int64_t earliest_start_ns(uint32_t index, int64_t submitted_ns) const {
    return std::max({std::min(submitted_ns + kLaunchLatencyNs, trace_.spans[index].end_ns()), free_ns_,
                     peer_start_ns_ + usual_peer_ns()});
  }

  // An RPC server takes a graph's inputs only once it has computed the graph before, so of those that it was sent since
  // the last answer, only the last is still under way. The others' ends went unseen, and they are taken to be like it.
  void settle_unanswered(int64_t done_ns) {
    const auto is_split = [&](uint32_t index) { return trace_.spans[index].kind == model::SpanKind::kSplit; };
    const auto last = std::find_if(untimed_.rbegin(), untimed_.rend(), is_split);
    if (last == untimed_.rend()) return;
    const auto earlier = static_cast<size_t>(untimed_.rend() - last - 1);
    const int64_t last_ns = std::max<int64_t>(done_ns - trace_.spans[*last].start_ns, 0);
    for (size_t place = 0; place < earlier; ++place) {
      const model::Span span = trace_.spans[untimed_[place]];
      const int64_t most_ns = trace_.spans[untimed_[place + 1]].start_ns - span.start_ns;
      move(untimed_[place], span.start_ns,
           span.start_ns + (is_split(untimed_[place]) ? std::min(last_ns, most_ns) : span.duration_ns),
           model::Method::kInferred);
    }
    untimed_.erase(untimed_.begin(), untimed_.begin() + static_cast<ptrdiff_t>(earlier));
  }

  // Of recent copies of about this size whose time was seen. With none, only that of the host's calls is known.
  int64_t usual_peer_ns() const {
    constexpr int64_t kMostSizeFactor = 8;
    if (peer_copies_.empty()) return 0;
    auto recent = recent_peer_ns_.lower_bound(peer_bytes_);
    if (recent != recent_peer_ns_.begin() &&
        (recent == recent_peer_ns_.end() || recent->first / kMostSizeFactor > peer_bytes_))
      --recent;
    if (recent == recent_peer_ns_.end() || recent->first / kMostSizeFactor > peer_bytes_ ||
        peer_bytes_ / kMostSizeFactor > recent->first)
      return trace_.spans[peer_copies_.back()].duration_ns;
    std::vector<int64_t> sorted_ns(recent->second.begin(), recent->second.end());
    std::ranges::sort(sorted_ns);
    const double factor = static_cast<double>(peer_bytes_) / static_cast<double>(std::max<int64_t>(recent->first, 1));
    return std::llround(factor * static_cast<double>(sorted_ns[(sorted_ns.size() - 1) / 2]));
  }

  void place_peer_copies(int64_t done_ns, int64_t duration_ns) {
    if (peer_copies_.empty()) return;
    const int64_t start_ns = std::min(std::exchange(peer_start_ns_, 0), done_ns);
    const int64_t length_ns = std::min(duration_ns, done_ns - start_ns);
    const auto all_bytes = static_cast<double>(std::max<int64_t>(std::exchange(peer_bytes_, 0), 1));
    // The inputs from the host were there long before, and must not be taken to have lasted until now.
    for (const uint32_t index : std::exchange(untimed_, {})) {
      const model::Span& span = trace_.spans[index];
      const int64_t own_ns =
          span.kind == model::SpanKind::kCopy ? trace_.copies[span.subject].bytes / kFastLinkBytesPerNs : 0;
      const int64_t own_start_ns = std::min(std::max(span.start_ns, free_ns_), done_ns);
      move(index, own_start_ns, std::min(own_start_ns + std::max(own_ns, span.duration_ns), done_ns),
           model::Method::kInferred);
    }
    double bytes = 0;
    const auto reached_ns = [&] {
      return start_ns + static_cast<int64_t>(bytes / all_bytes * static_cast<double>(length_ns));
    };
    for (const uint32_t index : std::exchange(peer_copies_, {})) {
      const int64_t own_start_ns = reached_ns();
      bytes += static_cast<double>(trace_.copies[trace_.spans[index].subject].bytes);
      move(index, own_start_ns, reached_ns(), model::Method::kInferred);
    }
  }

  // Copies share their time by size. Next to a split that was not timed, they cannot be told apart and get next to
  // none.
  double weight(const model::Span& span) const {
    return span.kind == model::SpanKind::kCopy ? 1 + static_cast<double>(trace_.copies[span.subject].bytes) : 1e12;
  }

  void move(uint32_t index, int64_t start_ns, int64_t end_ns, model::Method method) {
    if (trace_.spans[index].kind == model::SpanKind::kSplit) {
      last_ns_of_graph_[trace_.splits[trace_.spans[index].subject].graph] = last_split_ns_ = end_ns - start_ns;
      model::Span submit = trace_.spans[index];
      submit.kind = model::SpanKind::kTask;
      submit.subject = static_cast<uint32_t>(trace_.strings.intern(model::task::kSubmit));
      trace_.spans.push_back(submit);
      // A graph lasts until the device has finished it.
      model::Span& graph = trace_.spans[submit.parent];
      graph.duration_ns = std::max(graph.end_ns(), end_ns) - graph.start_ns;
    }
    model::Span& span = trace_.spans[index];
    span.start_ns = start_ns;
    span.duration_ns = end_ns - start_ns;
    span.track = track_;
    span.method = method;
    free_ns_ = std::max(free_ns_, end_ns);
  }

  model::Trace& trace_;
  uint16_t track_;
  bool is_remote_;
  std::vector<uint32_t> untimed_;
  std::vector<uint32_t> peer_copies_;  // since the last split
  int64_t peer_start_ns_ = 0;
  int64_t peer_bytes_ = 0;
  std::map<int64_t, std::deque<int64_t>> recent_peer_ns_;  // by those bytes
  int64_t free_ns_ = 0;
  int64_t last_split_ns_ = 0;
  std::unordered_map<uint32_t, int64_t> last_ns_of_graph_;
};

}  // namespace opscope::read
