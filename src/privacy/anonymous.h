// Keeps a page or an export, which people attach to bug reports, from naming a folder, a user or a machine.
#pragma once

#include <string>
#include <string_view>

namespace opscope::privacy {

// Of the user who makes the page or export.
struct Identity {
  std::string home;
  std::string host;

  // With `~` for this home directory and any in the usual places, and `<host>` for the host's name, long or short, and
  // for those of RPC servers.
  std::string scrub(std::string text) const;
};

// For a word that is a path or a list of them, perhaps after `name=`: `--lora=../a.gguf` becomes `--lora=a.gguf`.
std::string without_folders(std::string_view word);

// For a text in which any word that starts with a slash is a path, such as a thread's name.
std::string without_folders_of_words(std::string text);

// For any text. It spares what only looks like a path, such as the ONNX node `/encoder/layer.0/MatMul`, by asking for
// the ending of a file.
std::string without_folders_of_files(std::string_view text);

}  // namespace opscope::privacy
