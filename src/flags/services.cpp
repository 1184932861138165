#include "flags/services.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>

#include "base/error.h"

namespace opscope::flags {
namespace {

// The words of one command, over however many lines.
ShellCommand words_of(std::string_view text, size_t first_line) {
  ShellCommand words;
  for (const ShellCommand& command : split_commands(text, Dialect::kPosix, first_line))
    words.insert(words.end(), command.begin(), command.end());
  return words;
}

// Each line together with those that continue it after a backslash, and without comments.
std::vector<ShellWord> statements_of(std::string_view text) {
  std::vector<ShellWord> statements;
  bool goes_on = false;
  size_t number = 0;
  for (const std::string& raw : split(text, text.find('\n') == std::string_view::npos ? '\r' : '\n')) {
    const std::string line(base::trim(raw));
    ++number;
    const bool is_comment = line.starts_with('#') || line.starts_with(';');
    if (goes_on) {
      statements.back().text += is_comment ? "\n\\" : "\n" + line;
    } else if (!is_comment) {
      statements.push_back({line, number});
    }
    goes_on = is_comment ? goes_on : line.ends_with('\\');
  }
  return statements;
}

// Arguments that begin with a switch go to the image's own program.
void start_image_program(Service& service, const std::string& image, size_t line) {
  const bool has_program = !service.command.empty() && !is_switch(service.command[0].text);
  const char* program = base::contains(image, "llama.cpp") && base::contains(image, ":server")  ? "llama-server"
                        : base::contains(image, "llama.cpp") && base::contains(image, ":light") ? "llama-cli"
                        : base::contains(image, "ollama")                                       ? "ollama"
                                                                                                : nullptr;
  if (program && (!has_program || service.command[0].text == "serve"))
    service.command.insert(service.command.begin(), {program, line});
}

std::vector<Service> systemd_services(const std::vector<ShellWord>& statements) {
  Service service;
  for (const auto& [text, line] : statements) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) continue;
    const std::string_view key = base::trim(std::string_view(text).substr(0, equals));
    ShellCommand words = words_of(text.substr(equals + 1), line);
    // An empty value undoes the earlier ones.
    if (key == "Environment" && words.empty()) service.assignments.clear();
    if (key == "Environment") service.assignments.insert(service.assignments.end(), words.begin(), words.end());
    if (key != "ExecStart") continue;
    if (!words.empty()) words[0].text.erase(0, words[0].text.find_first_not_of("-@:+!"));
    service.command = std::move(words);
  }
  return {service};
}

size_t line_of(const YAML::Node& node) { return static_cast<size_t>(std::max(node.Mark().line, 0)) + 1; }

// A list of words, or a command line. The text of a block, after `|` or `>`, begins on the next line.
ShellCommand words_of(const YAML::Node& node, std::string_view source) {
  ShellCommand words;
  if (node && node.IsScalar()) {
    const auto place = static_cast<size_t>(std::max(node.Mark().pos, 0));
    const bool is_block = place < source.size() && (source[place] == '|' || source[place] == '>');
    return words_of(node.Scalar(), line_of(node) + (is_block ? 1 : 0));
  }
  if (!node || !node.IsSequence()) return words;
  for (const YAML::Node& word : node) words.push_back({word.Scalar(), line_of(word)});
  return words;
}

std::vector<Service> docker_services(const std::vector<ShellWord>& statements) {
  Service service{{}, {}, true};
  ShellWord image;
  std::map<std::string, ShellCommand> parts;
  for (const auto& [text, line] : statements) {
    const size_t end = std::min(text.find_first_of(" \t"), text.size());
    const std::string instruction = lower_case(text.substr(0, end));
    const std::string rest(base::trim(std::string_view(text).substr(end)));
    ShellCommand words = words_of(rest, line);
    if (instruction == "from") image = {rest, line};
    // The older form is `ENV NAME value`.
    if (instruction == "env" && words.size() > 1 && !base::contains(words[0].text, "="))
      words = {{words[0].text + "=" + words[1].text, line}};
    if (instruction == "env") service.assignments.insert(service.assignments.end(), words.begin(), words.end());
    if (instruction != "entrypoint" && instruction != "cmd") continue;
    if (rest.starts_with('[')) {
      // JSON is YAML.
      std::string list = rest;
      for (size_t at = 0; (at = list.find("\\\n", at)) != std::string::npos;) list[at] = ' ';
      words = words_of(YAML::Load(list), "");
      for (ShellWord& word : words) word.line += line - 1;
    }
    parts[instruction] = std::move(words);
  }
  service.command = parts["entrypoint"];
  service.command.insert(service.command.end(), parts["cmd"].begin(), parts["cmd"].end());
  start_image_program(service, image.text, image.line);
  return {service};
}

// A list of `NAME=value`, or a map. A map may take in others with `<<`.
void add_assignments(const YAML::Node& node, Service& service, bool may_merge = true) {
  if (!node) return;
  if (node.IsSequence()) service.assignments = words_of(node, "");
  if (!node.IsMap()) return;
  if (may_merge) add_assignments(node["<<"], service, false);
  for (const auto& entry : node) {
    if (entry.second.IsScalar())
      service.assignments.push_back({entry.first.Scalar() + "=" + entry.second.Scalar(), line_of(entry.first)});
  }
}

// A service may take its keys from a shared one, with `<<`.
YAML::Node member_of(const YAML::Node& map, const char* key) {
  return !map[key] && map["<<"] && map["<<"].IsMap() ? map["<<"][key] : map[key];
}

// llama-swap's `${name}`. Each word keeps the line on which the macro is used.
ShellCommand with_macros(const ShellCommand& command, const YAML::Node& macros) {
  ShellCommand words;
  for (const ShellWord& word : command) {
    const bool is_macro = macros && macros.IsMap() && word.text.starts_with("${") && word.text.ends_with('}');
    const std::string name = is_macro ? word.text.substr(2, word.text.size() - 3) : "";
    if (!is_macro || !macros[name]) {
      words.push_back(word);
      continue;
    }
    for (const ShellWord& part : words_of(macros[name], "")) words.push_back({part.text, word.line});
  }
  return words;
}

std::vector<Service> yaml_services(std::string_view text) {
  const YAML::Node root = YAML::Load(std::string(text));
  std::vector<Service> services;
  for (const bool is_compose : {true, false}) {
    const YAML::Node entries = root[is_compose ? "services" : "models"];
    if (!entries || !entries.IsMap()) continue;
    for (const auto& entry : entries) {
      const YAML::Node settings = entry.second;
      if (!settings.IsMap()) continue;
      Service& service = services.emplace_back(Service{{}, {}, is_compose});
      add_assignments(member_of(settings, is_compose ? "environment" : "env"), service);
      service.command =
          with_macros(words_of(member_of(settings, is_compose ? "entrypoint" : "cmd"), text), root["macros"]);
      if (!is_compose) continue;
      std::ranges::copy(words_of(member_of(settings, "command"), text), std::back_inserter(service.command));
      if (const YAML::Node image = member_of(settings, "image"))
        start_image_program(service, image.Scalar(), line_of(image));
    }
  }
  return services;
}

}  // namespace

std::optional<std::vector<Service>> services_in(std::string_view text, const std::string& file) try {
  // A script may write such a file, in a here-document.
  if (text.starts_with("#!") || file.ends_with(".sh")) return std::nullopt;
  const std::vector<ShellWord> statements = statements_of(text);
  const auto has = [&](std::string_view start) {
    return std::ranges::any_of(statements, [&](const ShellWord& it) { return it.text.starts_with(start); });
  };
  if (has("[Service]")) return systemd_services(statements);
  if (has("FROM ")) return docker_services(statements);
  if (has("services:") || has("models:")) return yaml_services(text);
  return std::nullopt;
} catch (const YAML::Exception& error) {
  throw base::broken_input(
      fmt::format("{}: it is not valid YAML or JSON: {}, in line {}", file, error.msg, error.mark.line + 1));
}

}  // namespace opscope::flags
