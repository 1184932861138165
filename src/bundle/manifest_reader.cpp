#include <nlohmann/json.hpp>
#include <set>

#include "bundle/errors.h"
#include "bundle/files.h"
#include "bundle/values.h"

namespace opscope::bundle {
namespace {

using Json = nlohmann::ordered_json;

// One object of the manifest. It knows where it stands, and which keys were asked for.
class Fields {
 public:
  Fields(const Json& object, std::string place) : object_(object), place_(std::move(place)) {
    if (!object.is_object()) fail(place_.empty() ? "the manifest" : place_, " must be an object");
  }

  bool has(const std::string& key) {
    asked_.insert(key);
    return object_.contains(key) && !object_[key].is_null();
  }
  template <class T>
  void optional(const std::string& key, T& value) {
    if (has(key)) read(object_[key], place_of(key), value);
  }
  template <class T>
  void required(const std::string& key, T& value) {
    if (!has(key)) fail(place_of(key), " is missing");
    optional(key, value);
  }
  // Whether it is the second of two words; the first is the default.
  bool is_second(const std::string& key, const std::string& first, const std::string& second) {
    std::string word = first;
    optional(key, word);
    if (word != first && word != second) fail(place_of(key), " must be \"", first, "\" or \"", second, "\"");
    return word == second;
  }
  std::string number_as_text(const std::string& key) {
    if (!has(key) || !object_[key].is_number()) fail(place_of(key), " must be a number");
    return object_[key].dump();
  }
  void refuse_others() const {
    for (const auto& item : object_.items()) {
      if (!asked_.contains(item.key()))
        fail(place_of(item.key()), " is not known; the keys there are ", list_of(asked_, std::identity()));
    }
  }

 private:
  std::string place_of(const std::string& key) const { return place_.empty() ? key : place_ + "." + key; }

  static void read(const Json& json, const std::string& place, std::string& value) {
    if (!json.is_string()) fail(place, " must be a text");
    value = json.get<std::string>();
  }
  static void read(const Json& json, const std::string& place, uint64_t& value) {
    if (!json.is_number_unsigned() || json.get<uint64_t>() > uint64_t{1} << 40)
      fail(place, " must be a whole number from 0 to 2^40");
    value = json.get<uint64_t>();
  }
  static void read(const Json& json, const std::string& place, double& value) {
    if (!json.is_number()) fail(place, " must be a number");
    value = json.get<double>();
  }
  template <class T>
  static void read(const Json& json, const std::string& place, std::vector<T>& values) {
    if (!json.is_array() || json.size() > kMaxSteps) fail(place, " must be a list of at most ", kMaxSteps);
    values.assign(json.size(), T());
    for (size_t i = 0; i < values.size(); ++i) read(json[i], concat(place, "[", i, "]"), values[i]);
  }
  template <class T>
  static void read(const Json& json, const std::string& place, std::map<std::string, T>& values) {
    if (!json.is_object()) fail(place, " must be an object");
    for (const auto& item : json.items()) read(item.value(), place + "." + item.key(), values[item.key()]);
  }
  template <class T>
  static void read(const Json& json, const std::string& place, std::optional<T>& value) {
    read(json, place, value.emplace());
  }
  template <class T>
  static void read(const Json& json, const std::string& place, T& value) {
    Fields fields(json, place);
    fill(fields, value);
    fields.refuse_others();
  }

  const Json& object_;
  std::string place_;
  std::set<std::string> asked_;
};

void fill(Fields& fields, File& file) {
  fields.required("file", file.path);
  fields.optional("fnv1a", file.checksum);
}

void fill(Fields& fields, Program& program) {
  fields.required("id", program.id);
  fields.optional("source", program.source);
  fields.optional("binary", program.binary);
  fields.optional("options", program.options);
}

void fill(Fields& fields, Image& image) {
  fields.required("type", image.type);
  fields.required("channel_order", image.channel_order);
  fields.required("channel_type", image.channel_type);
  fields.required("width", image.width);
  fields.optional("height", image.height);
  fields.optional("depth", image.depth);
  fields.optional("array_size", image.array_size);
  fields.optional("row_pitch", image.row_pitch);
}

void fill(Fields& fields, Memory& memory) {
  fields.required("id", memory.id);
  fields.required("bytes", memory.bytes);
  fields.optional("image", memory.image);
  fields.optional("parent", memory.parent);
  fields.optional("offset", memory.offset);
  fields.optional("initial", memory.initial);
  fields.optional("expected", memory.expected);
}

void fill(Fields& fields, Argument& argument) {
  using Kind = Argument::Kind;
  fields.optional("name", argument.name);
  fields.optional("type", argument.type);
  if (fields.has("memory")) {
    argument.kind = Kind::kMemory;
    fields.required("memory", argument.memory);
  } else if (fields.has("local_bytes")) {
    argument.kind = Kind::kLocal;
    fields.required("local_bytes", argument.local_bytes);
  } else if (fields.has("sampler")) {
    argument.kind = Kind::kSampler;
    fields.required("sampler", argument.sampler);
  } else if (std::string hex; fields.has("hex")) {
    fields.required("hex", hex);
    argument.value = from_hex(hex);
  } else {
    set_value(argument, fields.number_as_text("value"));
  }
}

void fill(Fields& fields, Step& step) {
  fields.required("id", step.id);
  if (fields.has("write")) {
    step.kind = Step::Kind::kWrite;
    fields.required("write", step.target);
    fields.optional("data", step.data);
  } else if (fields.has("copy")) {
    step.kind = Step::Kind::kCopy;
    fields.required("copy", step.source);
    fields.required("to", step.target);
    fields.optional("from_offset", step.source_offset);
    fields.optional("to_offset", step.target_offset);
    fields.required("bytes", step.bytes);
  } else {
    fields.required("kernel", step.kernel);
    fields.required("program", step.program);
    fields.required("global", step.global);
    fields.optional("local", step.local);
    fields.optional("offset", step.offset);
    fields.optional("arguments", step.arguments);
  }
}

void fill(Fields& fields, Attention& attention) {
  fields.required("q", attention.q);
  fields.required("k", attention.k);
  fields.required("v", attention.v);
  fields.optional("mask", attention.mask);
  fields.required("output", attention.output);
  fields.required("heads", attention.heads);
  attention.kv_heads = attention.heads;
  fields.optional("kv_heads", attention.kv_heads);
  fields.required("head_size", attention.head_size);
  fields.required("queries", attention.queries);
  fields.required("keys", attention.keys);
  attention.is_half = fields.is_second("type", "f32", "f16");
  attention.inputs_by_token = fields.is_second("input_layout", "head,token", "token,head");
  attention.output_by_token = fields.is_second("output_layout", "head,token", "token,head");
  fields.optional("scale", attention.scale);
  fields.optional("key_count", attention.key_count);
}

void fill_annotations(Fields& fields, Bundle& bundle) {
  fields.optional("output", bundle.output);
  fields.optional("schedules", bundle.schedules);
  fields.optional("attention", bundle.attention);
  fields.refuse_others();
  check(bundle);
}

Json parse_json(const std::string& text) try {
  const auto refuse_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > 16) fail("it is nested too deeply to be a manifest");
    return true;
  };
  return Json::parse(text, refuse_depth);
} catch (const Json::exception& error) {
  const std::string_view message = error.what();
  fail("it is not valid JSON, and perhaps cut short (", message.substr(message.find("] ") + 2, 200), ")");
}

void check_files(const Bundle& bundle) {
  for (const Program& program : bundle.programs)
    read_file(bundle, program.source ? program.source : program.binary, 8 * kMaxTextBytes);
  for (const Memory& memory : bundle.memory) {
    for (const File* file : {&memory.initial, &memory.expected}) {
      if (*file) read_data(bundle, *file, memory);
    }
  }
  for (const Step& step : bundle.steps) {
    if (step.data) read_data(bundle, step.data, bundle.find_memory(step.target, step.id));
  }
}

}  // namespace

Bundle parse_manifest(const std::string& text) {
  const Json json = parse_json(text);
  Bundle bundle;
  Fields fields(json, "");
  uint64_t version = 0;
  fields.required("bundle", version);
  if (version != kBundleVersion)
    fail("it has version ", version, ", and this opscope reads version ", kBundleVersion, "; update opscope");
  fields.optional("device", bundle.device);
  fields.optional("driver", bundle.driver);
  fields.required("programs", bundle.programs);
  fields.optional("memory", bundle.memory);
  fields.required("steps", bundle.steps);
  fill_annotations(fields, bundle);
  return bundle;
}

Bundle load(const std::filesystem::path& folder, const TextDecoder& decode_text) try {
  Bundle bundle;
  bundle.folder = folder.filename() == kManifestName ? std::filesystem::absolute(folder).parent_path() : folder;
  if (!std::filesystem::is_directory(bundle.folder))
    fail(std::filesystem::exists(bundle.folder) ? "it is a file, and a bundle is a folder" : "there is no such folder");
  if (!std::filesystem::exists(bundle.folder / kManifestName))
    fail("it has no ", kManifestName, ", so it is not a bundle, or its capture never came to an end");
  const std::filesystem::path place = bundle.folder;
  bundle = parse_manifest(decode_text(read_file(bundle, {kManifestName, ""}, kMaxTextBytes)));
  bundle.decode_text = decode_text;
  bundle.folder = place;
  check_files(bundle);
  return bundle;
} catch (const std::runtime_error& error) {
  fail("cannot use the bundle ", folder.string(), ": ", error.what());
}

void annotate(Bundle& bundle, const std::string& json) {
  const Json parsed = parse_json(json);
  Fields fields(parsed, "");
  fill_annotations(fields, bundle);
}

}  // namespace opscope::bundle
