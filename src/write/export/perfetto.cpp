// Perfetto's own trace: packets of track descriptors and track events. Field numbers are from perfetto_trace.proto.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "write/cells.h"
#include "write/export/counters.h"
#include "write/export/export.h"
#include "write/export/protobuf.h"
#include "write/export/slices.h"

namespace opscope::write {
namespace {

constexpr uint32_t kTracePacket = 1;
namespace packet {
constexpr uint32_t kTimestamp = 8, kSequence = 10, kTrackEvent = 11, kInterned = 12, kFlags = 13, kTrack = 60;
constexpr uint32_t kStateCleared = 1, kNeedsState = 2;
}  // namespace packet
namespace track {
constexpr uint32_t kUuid = 1, kName = 2, kProcess = 3, kParent = 5, kCounter = 8;
constexpr uint32_t kPid = 1, kProcessName = 6;
constexpr uint32_t kUnit = 3, kUnitBytes = 3;
}  // namespace track
namespace event {
constexpr uint32_t kCategory = 3, kAnnotation = 4, kType = 9, kName = 10, kTrack = 11, kValue = 44, kFlow = 47,
                   kFlowEnd = 48;
constexpr int32_t kBegin = 1, kEnd = 2, kCounter = 4;
}  // namespace event
namespace annotation {
constexpr uint32_t kName = 1, kBool = 2, kInteger = 4, kDouble = 5, kText = 17;
}  // namespace annotation
namespace interned {
constexpr uint32_t kCategories = 1, kNames = 2, kAnnotationNames = 3, kTexts = 29;
constexpr uint32_t kId = 1, kText = 2;
}  // namespace interned

class PerfettoWriter {
 public:
  explicit PerfettoWriter(Output& output) : output_(output) {}

  void write(const Exported& exported) {
    const model::Catalog& catalog = exported.profile.catalog;
    forget_interned();
    for (uint32_t process = 0; process < std::max<size_t>(catalog.run.processes.size(), 1); ++process) {
      add_packet([&](Message& fields) {
        Message descriptor(fields, packet::kTrack);
        descriptor.add_integer(track::kUuid, process + 1);
        Message described(descriptor, track::kProcess);
        described.add_integer(track::kPid, pid_of(catalog, process));
        described.add_string(track::kProcessName, printable(process_name(catalog, process), true));
      });
    }
    uint64_t next_uuid = kFirstLane;
    for_each_piece_of_slices(exported, DerivedLanes::kShown, [&](const Slices& piece) {
      for (const NamedLane& lane : piece.new_lanes) add_track(next_uuid++, lane.name, lane.process, nullptr);
      if (interned_.size() > kMostInterned) forget_interned();
      add_slices(piece);
    });
    for (const Series& series : counters_of(exported.profile)) {
      const uint64_t uuid = next_uuid++;
      add_track(uuid, series.name, series.process, &series);
      for (const model::CounterSample& sample : series.samples)
        add_event(sample.time_ns, event::kCounter, uuid, "",
                  [&](Message& fields) { fields.add_double(event::kValue, sample.value); });
    }
  }

 private:
  static constexpr uint64_t kFirstLane = uint64_t{1} << 20;
  // A server's shapes never stop being new.
  static constexpr size_t kMostInterned = 100'000;

  void forget_interned() {
    interned_.clear();
    add_packet([](Message& fields) { fields.add_integer(packet::kFlags, packet::kStateCleared); });
  }

  template <class Fill>
  void add_packet(Fill fill) {
    {
      Message trace(output_.text);
      Message fields(trace, kTracePacket);
      fields.add_integer(packet::kSequence, 1);
      fill(fields);
    }
    output_.flush_if_large();
  }

  // Encoded fields may simply be joined, so a label's are made once.
  template <class Fill>
  void add_event(int64_t time_ns, int32_t type, uint64_t uuid, std::string_view label, Fill fill) {
    scratch_ = label;
    Message members(scratch_);
    members.add_integer(event::kType, type);
    members.add_integer(event::kTrack, uuid);
    fill(members);
    add_packet([&](Message& fields) {
      fields.add_integer(packet::kTimestamp, static_cast<uint64_t>(std::max<int64_t>(time_ns, 0)));
      if (!label.empty()) fields.add_integer(packet::kFlags, packet::kNeedsState);
      fields.add_string(packet::kTrackEvent, scratch_);
    });
  }

  void add_track(uint64_t uuid, const std::string& name, uint32_t process, const Series* series) {
    add_packet([&](Message& fields) {
      Message descriptor(fields, packet::kTrack);
      descriptor.add_integer(track::kUuid, uuid);
      descriptor.add_integer(track::kParent, process + 1);
      descriptor.add_string(track::kName, printable(name, true));
      if (series)
        Message(descriptor, track::kCounter).add_integer(track::kUnit, series->in_bytes ? track::kUnitBytes : 0);
    });
  }

  uint64_t intern(uint32_t table, std::string_view text) {
    const auto [entry, is_new] = interned_.try_emplace({table, std::string(text)}, interned_.size() + 1);
    if (!is_new) return entry->second;
    add_packet([&, id = entry->second](Message& fields) {
      Message data(fields, packet::kInterned);
      Message item(data, table);
      item.add_integer(interned::kId, id);
      item.add_string(interned::kText, printable(text, true));
    });
    return entry->second;
  }

  std::string encode(const Label& label) {
    std::string encoded;
    Message fields(encoded);
    fields.add_integer(event::kName, intern(interned::kNames, label.name));
    fields.add_integer(event::kCategory, intern(interned::kCategories, label.category));
    for (const auto& [key, value] : label.arguments) {
      Message note(fields, event::kAnnotation);
      note.add_integer(annotation::kName, intern(interned::kAnnotationNames, key));
      if (const auto* flag = std::get_if<bool>(&value)) note.add_integer(annotation::kBool, *flag);
      if (const auto* integer = std::get_if<int64_t>(&value)) note.add_integer(annotation::kInteger, *integer);
      if (const auto* number = std::get_if<double>(&value)) note.add_double(annotation::kDouble, *number);
      if (const auto* text = std::get_if<std::string>(&value))
        note.add_integer(annotation::kText, intern(interned::kTexts, *text));
      if (const auto* list = std::get_if<std::vector<std::string>>(&value))
        note.add_integer(annotation::kText, intern(interned::kTexts, fmt::format("{}", fmt::join(*list, " + "))));
    }
    return encoded;
  }

  void add_slices(const Slices& piece) {
    std::vector<std::string> labels;
    for (const Label& label : piece.labels) labels.push_back(encode(label));
    std::vector<const Slice*> open;
    const auto close_until = [&](const Slice* next) {
      for (; !open.empty() && (!next || next->lane != open.back()->lane || open.back()->end_ns() <= next->start_ns);
           open.pop_back())
        add_event(open.back()->end_ns(), event::kEnd, kFirstLane + open.back()->lane, "", [](Message& /*fields*/) {});
    };
    auto launch = piece.launches.begin();
    for (uint32_t index = 0; index < piece.slices.size(); ++index) {
      const Slice& slice = piece.slices[index];
      close_until(&slice);
      add_event(slice.start_ns, event::kBegin, kFirstLane + slice.lane, labels[slice.label], [&](Message& fields) {
        for (; launch != piece.launches.end() && launch->first == index; ++launch)
          fields.add_fixed64(event::kFlow, launch->second + 1);
        if (slice.flow != Slice::kNoId) fields.add_fixed64(event::kFlowEnd, slice.flow + 1);
      });
      open.push_back(&slice);
    }
    close_until(nullptr);
  }

  Output& output_;
  std::map<std::pair<uint32_t, std::string>, uint64_t> interned_;
  std::string scratch_;
};

}  // namespace

void to_perfetto(const Exported& exported, Output& output) {
  require_timeline(exported.profile, output);
  PerfettoWriter(output).write(exported);
}

}  // namespace opscope::write
