#include "os/outputs.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "os/output_mark.h"

namespace opscope::os {
namespace {

bool is_among_files(const std::string& path, const std::vector<std::string>& files) {
  std::error_code missing;
  return std::filesystem::is_regular_file(path, missing) && std::ranges::any_of(files, [&](const std::string& file) {
           return std::filesystem::equivalent(path, file, missing);
         });
}

std::string place_of(const std::string& path) {
  std::error_code error;
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error).string();
}

}  // namespace

void Outputs::add_input(const std::string& word) {
  inputs_.push_back(word == "-" ? "/dev/stdin" : word);
  if (const size_t equals = word.find('='); equals != std::string::npos) inputs_.push_back(word.substr(equals + 1));
  constexpr const char* kSeparators = " \t\n=,;|&<>()'\"";
  for (size_t at = 0; (at = word.find_first_not_of(kSeparators, at)) != std::string::npos;
       at += words_of_scripts_.back().size()) {
    words_of_scripts_.push_back(word.substr(at, word.find_first_of(kSeparators, at) - at));
  }
}

// A script such as `sh -c '...; opscope report run.opscope'` may well name the output that it is about to get.
bool Outputs::is_input(const std::string& path, const base::OutputKind& kind) const {
  return is_among_files(path, inputs_) || (is_among_files(path, words_of_scripts_) && !is_output_of_kind(path, kind));
}

bool Outputs::is_claimed(const std::string& path) const { return std::ranges::count(claimed_, place_of(path)) > 0; }

Destination Outputs::named(const std::string& path, const base::OutputKind& kind) {
  Destination destination{path, kind, force};
  if (path != "-" && is_input(path, kind))
    throw base::usage_error("an output would overwrite " + path + ", which the command uses; name another file");
  if (const std::string obstacle = destination.obstacle(); !obstacle.empty()) throw base::usage_error(obstacle);
  if (destination.is_stream()) return destination;
  if (is_claimed(path)) throw base::usage_error(path + " is named for two outputs; give each a file of its own");
  claimed_.push_back(place_of(path));
  return destination;
}

bool Outputs::is_free_for(const std::string& path, const base::OutputKind& kind) const {
  std::error_code missing;
  if (is_claimed(path)) return false;
  // A folder that cannot be written is no reason to try the next name.
  if (!std::filesystem::exists(std::filesystem::symlink_status(path, missing))) return true;
  return std::filesystem::is_regular_file(path, missing) && !is_input(path, kind) &&
         Destination{path, kind}.obstacle().empty();
}

Destination Outputs::by_default(const std::string& stem, const std::string& suffix, const base::OutputKind& kind) {
  const auto suits = [&](const std::string& candidate) { return is_free_for(candidate + suffix, kind); };
  Destination destination = named(first_free_stem(stem, suits) + suffix, kind);
  destination.replaces_anything = false;
  return destination;
}

std::string first_free_stem(const std::string& stem, const std::function<bool(const std::string&)>& suits) {
  std::string candidate = stem;
  for (int number = 2; !suits(candidate); ++number) candidate = stem + "-" + std::to_string(number);
  return candidate;
}

}  // namespace opscope::os
