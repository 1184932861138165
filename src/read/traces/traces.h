// Readers of the JSON files that hold a timeline.
#pragma once

#include "read/importer.h"
#include "read/input/json.h"

namespace opscope::read {

// Each takes text that begins with the JSON.
bool is_ggml_json(std::string_view head);
void read_ggml_json(Input& input, Importer& importer);

bool is_chrome_trace(std::string_view head);
void read_chrome_trace(Input& input, Importer& importer);

// Marks a stream that broke off, and notes a second document after it.
void finish_json(JsonStream& stream, Importer& importer);

std::optional<model::Direction> direction_in(std::string_view copy_name);
// The keys by which an export of a sampled capture scales its ops to the whole run.
model::Weight weight_in(const Json& object);
// Within the limit of a count, and not negative.
std::optional<int64_t> count_of(const Json& value);

}  // namespace opscope::read
