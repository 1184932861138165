// The JSON of llama.cpp's cross-backend profiler. Every graph repeats its records with other times, so each distinct
// record is parsed once, and after that known by its text.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "read/input/cursor.h"
#include "read/traces/ggml_record.h"

namespace opscope::read {
namespace {

using model::kNone;

constexpr size_t kLongestLine = 4096;
constexpr size_t kMostRemembered = 200'000;

struct Backend {
  std::string name;
  bool on_device = false;
  std::optional<uint16_t> track = {};
  bool is_listed = false;
};

// What stays the same between the runs of a record.
struct Record {
  uint32_t group = kNone;  // kNone for a copy
  model::Copy copy = {};
  int64_t backend = 0;
  int32_t split = 0;
  uint16_t track = 0;
  bool on_device = false;
  bool may_lack_start = false;
  uint32_t tokens = 0;  // if it looks tokens up
  uint64_t mark = 0;    // by which it is known again as a graph's first op; 0 if others may look the same
  model::Weight weight = {};
};

class GgmlJsonReader {
 public:
  GgmlJsonReader(Input& input, Importer& importer) : stream_(input), importer_(importer), trace_(importer.trace) {
    importer.add_format("ggml-profiler");
    importer.add_track("scheduler", false);
  }

  void read() {
    std::optional<int64_t> declared;
    stream_.enter('{');
    while (const std::optional<std::string> key = stream_.next_key()) {
      if (*key == "total_records") {
        declared = parse_integer(stream_.value());
      } else if (*key == "version") {
        trace_.run.versions["profiler"] = trim(stream_.value());
      } else if (!stream_.enter('[')) {
        stream_.value();
      } else if (*key == "records") {
        read_records();
      } else {
        while (const auto item = stream_.next_item()) take_other(*key, *item);
      }
    }
    finish_json(stream_, importer_);
    if (declared > records_)
      importer_.mark_incomplete(fmt::format("it holds {} of its {} records", records_, declared.value_or(0)));
    importer_.add_nested(functions_);
    for (uint32_t group = 0; group < bytes_.size(); ++group) {
      if (bytes_[group].second > 0)
        trace_.groups[group].stated_result_bytes = bytes_[group].first / bytes_[group].second;
    }
    if (!trace_.tallies.empty())
      trace_.run.add_note("no-start",
                          "Some Vulkan records have no start. They count in the totals, and are in no graph.");
  }

 private:
  void read_records() {
    for (;; ++records_) {
      // A record on a line of its own ends with it, whatever quotes its strings hold.
      const std::string_view ahead = stream_.look_ahead(kLongestLine).substr(0, kLongestLine);
      const size_t line_end = ahead.find('\n');
      std::string_view line = line_end == std::string_view::npos ? "" : trim(ahead.substr(0, line_end));
      if (line.ends_with(',')) line.remove_suffix(1);
      if (line.starts_with('{') && line.ends_with('}') && take_record(line)) {
        stream_.skip(line.size());
        continue;
      }
      const std::optional<std::string_view> item = stream_.next_item();
      if (!item) break;
      if (!take_record(*item)) importer_.reject(*item);
    }
    end_graph();
  }

  bool take_record(std::string_view text) {
    Numbers numbers{};
    const bool is_plain = split_numbers(text, numbers, key_);
    if (const auto known = is_plain ? known_.find(key_) : known_.end(); known != known_.end())
      return add(known->second, numbers);
    const Json* json = &parser_.parse(text);
    if (!*json) json = &parser_.parse(with_strings_escaped(text));
    if ((*json)["name"].text.empty()) return false;
    numbers = {(*json)["start_ns"].integer().value_or(-1), (*json)["duration_ns"].integer().value_or(-1),
               (*json)["bytes"].integer().value_or(0)};
    if (!is_plausible(numbers)) return false;
    if (known_.size() == kMostRemembered) known_.clear();
    const Record record = describe(*json);
    if (is_plain) known_.emplace(key_, record);
    return add(record, numbers);
  }

  Record describe(const Json& json) {
    Record record{.backend = json["backend_id"].integer().value_or(0),
                  .split = static_cast<int32_t>(json["split_id"].integer().value_or(0)),
                  .weight = weight_in(json)};
    Backend& backend =
        backends_.try_emplace(record.backend, Backend{fmt::format("backend {}", record.backend)}).first->second;
    if (json["type"].integer() == 1) {
      record.copy = {direction_in(json["name"].text).value_or(model::Direction::kDeviceToDevice),
                     trace_.strings.intern(json["extra"].text), trace_.strings.intern(backend.name)};
      return record;
    }
    if (!backend.track) backend.track = importer_.add_track(backend.name, backend.on_device);
    OpFacts facts = op_in_record(json);
    facts.backend = backend.name;
    record.group = importer_.group_of(facts);
    record.track = *backend.track;
    record.on_device = backend.on_device;
    record.may_lack_start = backend.name.starts_with("Vulkan");
    const Shape result = facts.result.shape.value_or(Shape{});
    const Shape table =
        facts.sources.empty() ? Shape{} : facts.sources[0].value_or(TensorFacts()).shape.value_or(Shape{});
    // A vocabulary has more rows than any batch has tokens, which tells it from the outputs that a graph picks.
    const std::string& name = facts.result.name;
    constexpr int64_t kLeastVocabulary = 8193;
    if (facts.ops[0] == "GET_ROWS" && (name == "inp_embd" || name == "embd" || table[1] >= kLeastVocabulary))
      record.tokens = static_cast<uint32_t>(result[1]);
    if (record.tokens > 0 || !name.empty())
      record.mark = std::hash<std::string>()(fmt::format("{} {} {}", facts.ops[0], name, table[0])) | 1;
    return record;
  }

  // Nothing marks the end of a graph. Within one, ops come by backend and split, and then the copies.
  bool add(const Record& record, const Numbers& numbers) {
    if (!is_plausible(numbers)) return false;
    const bool is_copy = record.group == kNone;
    const std::tuple place(is_copy, is_copy ? 0 : record.backend, record.split);
    if (place < place_ || (record.mark != 0 && record.mark == first_mark_)) end_graph();
    if (run_.ops.empty() && !is_copy) first_mark_ = record.mark;
    place_ = place;

    model::Span span{numbers[kStart], numbers[kDuration]};
    span.method = model::Method::kImported;
    span.track = record.track;
    span.subject = is_copy ? static_cast<uint32_t>(trace_.copies.size()) : record.group;
    if (!is_copy) {
      bytes_.resize(trace_.groups.size());
      bytes_[record.group].first += static_cast<double>(numbers[kBytes]);
      bytes_[record.group].second += 1;
    }
    if (record.may_lack_start && span.start_ns == 0) {
      importer_.add_single_run(record.group, span.duration_ns);
      return true;
    }
    importer_.admit(span.duration_ns);
    if (is_copy) {
      trace_.copies.emplace_back(record.copy).bytes = numbers[kBytes];
      run_.copies.push_back(span);
    } else {
      run_.ops.push_back({span, record.split, record.on_device, 0, record.weight});
      if (run_.tokens == 0) run_.tokens = record.tokens;
    }
    return true;
  }

  void end_graph() {
    importer_.add_graph(run_);
    run_.ops.clear();
    run_.copies.clear();
    run_.tokens = 0;
  }

  uint16_t thread_track(const Json& tid) {
    const auto [entry, is_new] = threads_.try_emplace(std::string(tid.text));
    if (is_new) entry->second = importer_.add_track("thread " + entry->first, false);
    return entry->second;
  }

  // Where a tool has put the list of backends after the records.
  void rename(const Backend& backend, const std::string& name, bool on_device) {
    const model::StringId old_name = trace_.strings.intern(backend.name);
    const model::StringId new_name = trace_.strings.intern(name);
    for (model::OpGroup& group : trace_.groups) group.backend = group.backend == old_name ? new_name : group.backend;
    for (model::Copy& copy : trace_.copies) copy.backend = copy.backend == old_name ? new_name : copy.backend;
    for (model::Split& split : trace_.splits) {
      if (split.backend == old_name) std::tie(split.backend, split.on_device) = std::pair(new_name, on_device);
    }
    if (backend.track) trace_.tracks[*backend.track] = {new_name, 0, on_device};
  }

  void take_other(std::string_view list, std::string_view text) {
    if (list != "backends" && list != "fn_records" && list != "fn_threads") return;
    const Json& item = parser_.parse(text);
    const std::string name(item["name"].text);
    const int64_t start_ns = item["start_ns"].integer().value_or(0);
    const int64_t duration_ns = item["end_ns"].integer().value_or(0) - start_ns;
    if (!item || !is_plausible({start_ns, duration_ns, 0})) return importer_.reject(text);
    if (list == "backends") {
      // An accelerator, such as BLAS, works on the host's own threads.
      const int64_t type = item["device_type"].integer().value_or(0);
      const bool on_device = type != 0 && name != "BLAS";
      Backend& backend = backends_[item["id"].integer().value_or(0)];
      if (!backend.name.empty() && !std::exchange(backend.is_listed, true)) rename(backend, name, on_device);
      backend = {name, on_device, backend.track, true};
      if (on_device) trace_.run.devices.push_back({name, std::string(item["device"].text)});
    } else if (list == "fn_threads") {
      trace_.tracks[thread_track(item["tid"])].name = trace_.strings.intern(name);
    } else {
      model::Span& span = functions_.emplace_back(model::Span{start_ns, importer_.admit(duration_ns)});
      span.subject = static_cast<uint32_t>(trace_.strings.intern(name));
      span.track = thread_track(item["tid"]);
    }
  }

  JsonStream stream_;
  JsonParser parser_;
  Importer& importer_;
  model::Trace& trace_;
  std::map<int64_t, Backend> backends_;
  std::unordered_map<std::string, Record> known_;
  std::string key_;
  int64_t records_ = 0;
  GraphRun run_;
  std::tuple<bool, int64_t, int32_t> place_;
  uint64_t first_mark_ = 0;
  std::vector<std::pair<double, double>> bytes_;  // and calls, by group
  std::vector<model::Span> functions_;
  std::map<std::string, uint16_t> threads_;
};

}  // namespace

bool is_ggml_json(std::string_view head) {
  head = head.substr(0, kLongestLine * 4);
  return head.starts_with('{') && ((has_json_key(head, "profiler") && contains(head, "\"ggml\"")) ||
                                   (has_json_key(head, "backend_id") && has_json_key(head, "duration_ns")));
}

void read_ggml_json(Input& input, Importer& importer) { GgmlJsonReader(input, importer).read(); }

}  // namespace opscope::read
