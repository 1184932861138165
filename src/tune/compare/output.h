// What a program wrote: an image, a tensor or text.
#pragma once

#include "tensor/tensor_file.h"

namespace opscope::tune {

struct Output {
  enum class Kind : uint8_t { kImage, kTensor, kText };

  Kind kind = Kind::kText;
  tensor::Tensor numbers;
  // Of text: its words, with an empty one for each number, and the line of each.
  std::vector<std::string> words;
  std::vector<size_t> word_lines;

  std::string kind_name() const;
};

// By its content. Throws an error that names the file and the cause.
Output read_output(const std::string& path);

// Line ends, spaces, commas and semicolons only part the words. Brackets and = are words of their own.
Output parse_text(std::string_view text);

}  // namespace opscope::tune
