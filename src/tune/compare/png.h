// PNG images as tensors of shape [height, width, channels], in levels from 0 to 255.
#pragma once

#include "tensor/tensor_file.h"

namespace opscope::tune {

bool is_png(std::string_view bytes);

// Always RGBA, with the stored values and no gamma applied. Throws an error with the cause.
tensor::Tensor parse_png(std::string_view bytes);

std::string to_png(const std::vector<uint8_t>& rgb, size_t width, size_t height);

// stable-diffusion.cpp writes the prompt into its images. Any other file comes back as it is.
std::string without_png_texts(std::string_view file);

}  // namespace opscope::tune
