// Written by hand, with one line for each memory and argument, so that people can read and edit it.
#include <nlohmann/json.hpp>

#include "bundle/errors.h"
#include "bundle/files.h"
#include "bundle/values.h"
#include "os/output_file.h"

namespace opscope::bundle {
namespace {

template <class T>
std::string json_of(const T& value) {
  return nlohmann::ordered_json(value).dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

// An object on one line, without the members that have their default.
class Line {
 public:
  Line& raw(std::string_view key, const std::string& json) {
    text_ += concat(text_.empty() ? "\"" : ", \"", key, "\": ", json);
    return *this;
  }
  template <class T>
  Line& add(std::string_view key, const T& value) {
    return value == T() ? *this : raw(key, json_of(value));
  }
  Line& add(std::string_view key, const File& file) {
    return file ? raw(key, Line().add("file", file.path).add("fnv1a", file.checksum).text()) : *this;
  }
  std::string text() const { return "{" + text_ + "}"; }

 private:
  std::string text_;
};

template <class T>
std::string lines_of(const std::vector<T>& items, const std::string& indent);

std::string line_of(const Program& it) {
  return Line().add("id", it.id).add("source", it.source).add("binary", it.binary).add("options", it.options).text();
}

std::string line_of(const Memory& memory) {
  Line line;
  line.add("id", memory.id).add("bytes", memory.bytes).add("parent", memory.parent).add("offset", memory.offset);
  if (const std::optional<Image>& it = memory.image) {
    Line image;
    image.add("type", it->type).add("channel_order", it->channel_order).add("channel_type", it->channel_type);
    image.add("width", it->width).add("height", it->height).add("depth", it->depth);
    line.raw("image", image.add("array_size", it->array_size).add("row_pitch", it->row_pitch).text());
  }
  return line.add("initial", memory.initial).add("expected", memory.expected).text();
}

std::string line_of(const Argument& argument) {
  Line line;
  line.add("name", argument.name);
  switch (argument.kind) {
    case Argument::Kind::kMemory: return line.raw("memory", json_of(argument.memory)).text();
    case Argument::Kind::kLocal: return line.raw("local_bytes", json_of(argument.local_bytes)).text();
    case Argument::Kind::kSampler: return line.add("sampler", argument.sampler).text();
    case Argument::Kind::kValue: break;
  }
  line.add("type", argument.type);
  const std::optional<std::string> number = number_in(argument);
  return (number ? line.raw("value", *number) : line.add("hex", to_hex(argument.value))).text();
}

std::string line_of(const Step& step) {
  Line line;
  line.add("id", step.id);
  if (step.kind == Step::Kind::kWrite) return line.add("write", step.target).add("data", step.data).text();
  if (step.kind == Step::Kind::kCopy) {
    line.add("copy", step.source).add("to", step.target).add("from_offset", step.source_offset);
    return line.add("to_offset", step.target_offset).add("bytes", step.bytes).text();
  }
  line.add("kernel", step.kernel).add("program", step.program).add("global", step.global).add("local", step.local);
  return line.add("offset", step.offset).raw("arguments", lines_of(step.arguments, "    ")).text();
}

std::string line_of(const Attention& it) {
  const auto layout = [](bool by_token) { return std::string(by_token ? "token,head" : "head,token"); };
  Line line;
  line.add("q", it.q).add("k", it.k).add("v", it.v).add("mask", it.mask).add("output", it.output);
  line.add("heads", it.heads).add("kv_heads", it.kv_heads).add("head_size", it.head_size);
  line.add("queries", it.queries).add("keys", it.keys).add("type", std::string(it.is_half ? "f16" : "f32"));
  line.add("input_layout", layout(it.inputs_by_token)).add("output_layout", layout(it.output_by_token));
  return line.add("scale", it.scale).add("key_count", it.key_count).text();
}

template <class T>
std::string lines_of(const std::vector<T>& items, const std::string& indent) {
  std::string text;
  for (const T& item : items) text += concat(text.empty() ? "\n" : ",\n", indent, "  ", line_of(item));
  return concat("[", text, items.empty() ? "" : "\n" + indent, "]");
}

}  // namespace

void save_manifest(const Bundle& bundle) {
  std::string text = concat("{\n  \"bundle\": ", kBundleVersion);
  const auto add = [&](std::string_view key, const std::string& json) { text += concat(",\n  \"", key, "\": ", json); };
  add("device", json_of(bundle.device));
  add("driver", json_of(bundle.driver));
  add("programs", lines_of(bundle.programs, "  "));
  add("memory", lines_of(bundle.memory, "  "));
  add("steps", lines_of(bundle.steps, "  "));
  add("output", json_of(bundle.output));
  if (!bundle.schedules.empty()) add("schedules", json_of(bundle.schedules));
  if (bundle.attention) add("attention", line_of(*bundle.attention));
  const std::filesystem::path path = bundle.folder / kManifestName;
  // A bundle may come from a stranger, and writing would follow a link.
  if (std::filesystem::is_symlink(path)) fail(path.string(), " is a link, so it was left alone");
  os::Destination{path.string(), {"manifest", {}, true}, true}.write(text + "\n}\n");
}

}  // namespace opscope::bundle
