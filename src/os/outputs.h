// Decides where a command may write, before it starts its work.
//
// An output takes the place of a file only if that is empty, or is this same kind of output as opscope wrote it, or the
// user has said --force. It never takes the place of an input, nor of another output of the same command.
#pragma once

#include <functional>
#include <vector>

#include "os/output_file.h"

namespace opscope::os {

class Outputs {
 public:
  bool force = false;

  // Any word that may name a file which is read, by itself or as in `--model=a.gguf`. Others do no harm.
  void add_input(const std::string& word);

  // Throws an error that names the file and what to do.
  Destination named(const std::string& path, const base::OutputKind& kind);
  // For a name that the user did not choose. If `stem` + `suffix` is taken by anything else, it is `stem-2` + `suffix`,
  // and so on, with or without --force.
  Destination by_default(const std::string& stem, const std::string& suffix, const base::OutputKind& kind);

  // Whether `by_default` would accept the path.
  bool is_free_for(const std::string& path, const base::OutputKind& kind) const;

 private:
  bool is_input(const std::string& path, const base::OutputKind& kind) const;
  bool is_claimed(const std::string& path) const;

  std::vector<std::string> inputs_;
  std::vector<std::string> words_of_scripts_;
  std::vector<std::string> claimed_;
};

// The first of `stem`, `stem-2`, `stem-3` and so on that suits.
std::string first_free_stem(const std::string& stem, const std::function<bool(const std::string&)>& suits);

}  // namespace opscope::os
