// The Chrome Trace Event format: its three outer forms, its tracks, and the pairing of begins with ends.
#include <fmt/format.h>

#include <algorithm>

#include "read/input/cursor.h"
#include "read/input/limits.h"
#include "read/traces/chrome_events.h"

namespace opscope::read {
namespace {

constexpr int kMicrosecondsToNs = 3;

// A begin or an end. Those of one lane pair up as a stack.
struct Edge {
  int64_t time_ns = 0;
  bool begins = false;
  uint32_t event = model::kNone;  // also for the begin of what is not work
};

class ChromeReader {
 public:
  ChromeReader(Input& input, Importer& importer) : stream_(input), importer_(importer), trace_(importer.trace) {
    trace_.run.processes.clear();
  }

  void read() {
    if (stream_.enter('[')) {
      read_events();
    } else if (begins_with_event()) {
      while (!stream_.look_ahead(1).empty() && read_event()) {
      }
    } else {
      stream_.enter('{');
      while (const std::optional<std::string> key = stream_.next_key()) read_member(*key);
    }
    finish_json(stream_, importer_);
    for (auto& [lane, edges] : lanes_) pair_up(edges);
    for (const ChromeEvent& event : events_) importer_.admit(event.span.duration_ns);
    name_tracks();
    build_chrome_timeline(events_, importer_);
    if (importer_.formats().empty()) importer_.add_format("chrome");
    if (trace_.run.processes.empty()) trace_.run.processes.emplace_back();
    const auto is_unused = [&](const model::Device& device) {
      return std::ranges::none_of(trace_.splits,
                                  [&](auto& split) { return trace_.strings[split.backend] == device.backend; });
    };
    std::erase_if(trace_.run.devices, is_unused);
  }

 private:
  using TrackKey = std::pair<std::string, std::string>;

  void read_member(std::string_view key) {
    constexpr size_t kMostDevices = 256;
    if (!stream_.enter('[')) {
      stream_.value();
    } else if (key == "traceEvents") {
      read_events();
    } else {
      while (stream_.look_ahead(1).find_first_not_of(']') == 0) {
        const std::string_view text = stream_.value();
        if (key != "deviceProperties" || trace_.run.devices.size() == kMostDevices) continue;
        const Json& device = parser_.parse(text);
        trace_.run.devices.push_back({fmt::format("GPU{}", device["id"].text), std::string(device["name"].text)});
      }
      stream_.enter(']');
    }
  }

  // As in a file with one on each line.
  bool begins_with_event() {
    constexpr size_t kLongestFirstEvent = size_t{16} << 10;
    const std::string_view head = stream_.look_ahead(kLongestFirstEvent).substr(0, kLongestFirstEvent);
    const std::string_view first = head.substr(0, json_value_length(head).value_or(0));
    return has_json_key(first, "ph") && !has_json_key(first, "traceEvents");
  }

  // False after the last.
  bool read_event() {
    const std::optional<std::string_view> text = stream_.next_item();
    if (!text) return false;
    const Json& event = parser_.parse(*text);
    const bool is_empty = event.kind == Json::Kind::kObject && event.items.empty();
    if (!is_empty && (event["ph"].text.empty() || !take(event))) importer_.reject(*text);
    return true;
  }

  void read_events() {
    while (read_event()) {
    }
  }

  uint32_t process_of(const std::string& pid) {
    const auto [entry, is_new] = processes_.try_emplace(pid, trace_.run.processes.size());
    if (is_new) trace_.run.processes.emplace_back().pid = static_cast<uint32_t>(parse_integer(pid).value_or(0));
    return entry->second;
  }

  uint16_t track_of(TrackKey key) {
    const auto [entry, is_new] = tracks_.try_emplace(std::move(key));
    if (is_new) entry->second = importer_.add_track("", false, process_of(entry->first.first));
    return entry->second;
  }

  // A counter has a series for each argument. PyTorch's allocations carry the total so far.
  bool take_counters(const Json& event) {
    const std::optional<int64_t> time_ns = event["ts"].integer(kMicrosecondsToNs);
    const Json& args = event["args"];
    const bool is_memory = event["name"].text == "[memory]";
    for (const Json& arg : args.items) {
      const bool is_negative = arg.text.starts_with('-');
      const std::optional<double> value = parse_number(arg.text.substr(is_negative ? 1 : 0));
      if (!time_ns || !value || (is_memory && arg.key != "Total Allocated")) continue;
      std::string name(event["name"].text);
      if (args.items.size() > 1) name = fmt::format("{} {}", name, arg.key);
      if (is_memory)
        name = args["Device Type"].text == "0" ? "bytes on CPU" : fmt::format("bytes on GPU{}", args["Device Id"].text);
      const uint32_t process = process_of(std::string(event["pid"].text));
      std::vector<model::Counter>& counters = trace_.counters;
      const auto [entry, is_new] = counters_.try_emplace({process, name}, counters.size());
      if (is_new) counters.push_back({trace_.strings.intern(name), process, {}});
      counters[entry->second].samples.push_back({*time_ns, is_negative ? -*value : *value});
    }
    return time_ns.has_value();
  }

  bool take(const Json& event) {
    const char phase = event["ph"].text[0];
    TrackKey key(event["pid"].text, event["tid"].text);
    if (phase == 'M') {
      if (event["name"].text == "thread_name") thread_names_[key] = trim(event["args"]["name"].text);
      if (event["name"].text == "process_name") process_names_[key.first] = event["args"]["name"].text;
      return true;
    }
    if (phase == 'C' || event["name"].text == "[memory]") return take_counters(event);
    if (!contains("XBEbe", event["ph"].text)) return true;
    const std::optional<int64_t> start_ns = event["ts"].integer(kMicrosecondsToNs);
    const std::optional<int64_t> duration_ns =
        phase == 'X' ? event[event["dur"] ? "dur" : "tdur"].integer(kMicrosecondsToNs) : 0;
    if (!start_ns || !duration_ns || *duration_ns < 0 || *duration_ns > limit::kDurationNs) return false;
    last_ns_ = std::max(last_ns_, *start_ns + *duration_ns);

    const bool is_async = phase == 'b' || phase == 'e';
    const std::string_view category = event["cat"].text;
    if (is_async) key.second = fmt::format("async {}", category);
    ChromeEvent interpreted{{*start_ns, *duration_ns}};
    interpreted.span.track = track_of(std::move(key));
    interpreted.span.method = model::Method::kImported;
    const bool begins = phase != 'E' && phase != 'e';
    if (is_async) {
      interpreted.role = ChromeEvent::Role::kTask;
      interpreted.span.subject = static_cast<uint32_t>(trace_.strings.intern(event["name"].text));
    }
    const bool is_work = begins && (is_async || interpret_event(event, importer_, interpreted));
    if (is_work) events_.push_back(interpreted);
    if (phase == 'X') return true;

    // ggml-opencl's spans overlap on the host. Each launch has four events in a row, and a lane for itself.
    std::string lane(is_async ? (event["id"] ? event["id"] : event["id2"].at(0)).text : "");
    if (category == "OpenCL") {
      if (is_work && interpreted.role == ChromeEvent::Role::kTask) ++launches_;
      if (is_work) events_.back().correlation = launches_;
      lane = std::to_string(launches_);
    }
    lanes_[{interpreted.span.track, lane}].push_back(
        {*start_ns, begins, is_work ? static_cast<uint32_t>(events_.size() - 1) : model::kNone});
    return true;
  }

  void pair_up(std::vector<Edge>& edges) {
    std::ranges::stable_sort(edges, {}, &Edge::time_ns);
    std::vector<uint32_t> open;
    const auto close = [&](int64_t time_ns) {
      if (open.back() != model::kNone) {
        model::Span& span = events_[open.back()].span;
        span.duration_ns = std::min(time_ns - span.start_ns, limit::kDurationNs);
      }
      open.pop_back();
    };
    for (const Edge& edge : edges) {
      if (edge.begins) {
        open.push_back(edge.event);
      } else if (open.empty()) {
        trace_.run.count_lost("ends_without_a_begin", 1);
      } else {
        close(edge.time_ns);
      }
    }
    trace_.run.count_lost("begins_without_an_end", std::ssize(open));
    if (!open.empty()) importer_.mark_incomplete("some spans never end, and are taken to last as long as the trace");
    while (!open.empty()) close(last_ns_);
  }

  void name_tracks() {
    for (const auto& [key, index] : tracks_) {
      const auto named = thread_names_.find(key);
      const std::string fallback = key.second.empty() || is_digit(key.second[0]) ? "thread " + key.second : key.second;
      trace_.tracks[index].name = trace_.strings.intern(trim(named == thread_names_.end() ? fallback : named->second));
    }
    for (const auto& [pid, index] : processes_) {
      if (const auto named = process_names_.find(pid); named != process_names_.end())
        trace_.run.processes[index].command = {named->second};
    }
  }

  JsonStream stream_;
  JsonParser parser_;
  Importer& importer_;
  model::Trace& trace_;
  std::vector<ChromeEvent> events_;
  std::map<TrackKey, uint16_t> tracks_;
  std::map<TrackKey, std::string> thread_names_;
  std::map<std::string, uint32_t> processes_;
  std::map<std::string, std::string> process_names_;
  std::map<std::pair<uint16_t, std::string>, std::vector<Edge>> lanes_;
  std::map<std::pair<uint32_t, std::string>, size_t> counters_;
  int64_t last_ns_ = INT64_MIN;
  int64_t launches_ = 0;
};

}  // namespace

bool is_chrome_trace(std::string_view head) { return has_json_key(head, "traceEvents") || has_json_key(head, "ph"); }

void read_chrome_trace(Input& input, Importer& importer) { ChromeReader(input, importer).read(); }

}  // namespace opscope::read
