#include "model/ggml_ids.h"

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <string>
#include <vector>

namespace opscope::model::ggml {
namespace {

constexpr std::array<Type, 36> kTypes = {
    {{0, "f32", 1, 4},         {1, "f16", 1, 2},         {2, "q4_0", 32, 18},      {3, "q4_1", 32, 20},
     {6, "q5_0", 32, 22},      {7, "q5_1", 32, 24},      {8, "q8_0", 32, 34},      {9, "q8_1", 32, 36},
     {10, "q2_K", 256, 84},    {11, "q3_K", 256, 110},   {12, "q4_K", 256, 144},   {13, "q5_K", 256, 176},
     {14, "q6_K", 256, 210},   {15, "q8_K", 256, 292},   {16, "iq2_xxs", 256, 66}, {17, "iq2_xs", 256, 74},
     {18, "iq3_xxs", 256, 98}, {19, "iq1_s", 256, 50},   {20, "iq4_nl", 32, 18},   {21, "iq3_s", 256, 110},
     {22, "iq2_s", 256, 82},   {23, "iq4_xs", 256, 136}, {24, "i8", 1, 1},         {25, "i16", 1, 2},
     {26, "i32", 1, 4},        {27, "i64", 1, 8},        {28, "f64", 1, 8},        {29, "iq1_m", 256, 56},
     {30, "bf16", 1, 2},       {34, "tq1_0", 256, 54},   {35, "tq2_0", 256, 66},   {39, "mxfp4", 32, 17},
     {40, "nvfp4", 64, 36},    {41, "q1_0", 128, 18},    {42, "q2_0", 64, 18},     {43, "f8_e4m3", 1, 1}}};

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  for (size_t space = 0; (space = text.find(' ')) != std::string_view::npos; text.remove_prefix(space + 1))
    words.push_back(text.substr(0, space));
  return words;
}

const auto kOps = words_of(
    "NONE DUP ADD ADD_ID ADD1 ACC SUB MUL DIV SQR SQRT LOG SIN COS SUM SUM_ROWS CUMSUM MEAN ARGMAX COUNT_EQUAL "
    "REPEAT REPEAT_BACK CONCAT SILU_BACK NORM RMS_NORM RMS_NORM_BACK GROUP_NORM L2_NORM MUL_MAT MUL_MAT_ID "
    "OUT_PROD SCALE SET CPY CONT RESHAPE VIEW PERMUTE TRANSPOSE GET_ROWS GET_ROWS_BACK SET_ROWS DIAG "
    "DIAG_MASK_INF DIAG_MASK_ZERO SOFT_MAX SOFT_MAX_BACK ROPE ROPE_BACK CLAMP CONV_TRANSPOSE_1D IM2COL "
    "IM2COL_BACK IM2COL_3D COL2IM_1D CONV_2D CONV_3D CONV_2D_DW CONV_TRANSPOSE_2D POOL_1D POOL_2D POOL_2D_BACK "
    "UPSCALE PAD PAD_REFLECT_1D ROLL ARANGE TIMESTEP_EMBEDDING ARGSORT TOP_K LEAKY_RELU TRI FILL FLASH_ATTN_EXT "
    "FLASH_ATTN_BACK SSM_CONV SSM_SCAN WIN_PART WIN_UNPART GET_REL_POS ADD_REL_POS RWKV_WKV6 GATED_LINEAR_ATTN "
    "RWKV_WKV7 SOLVE_TRI GATED_DELTA_NET LIGHTNING_INDEXER DSV4_HC_COMB DSV4_HC_PRE DSV4_HC_POST UNARY "
    "MAP_CUSTOM1 MAP_CUSTOM2 MAP_CUSTOM3 CUSTOM CROSS_ENTROPY_LOSS CROSS_ENTROPY_LOSS_BACK OPT_STEP_ADAMW "
    "OPT_STEP_SGD GLU ");
const auto kUnaryOps = words_of(
    "ABS SGN NEG STEP TANH ELU RELU SIGMOID GELU GELU_QUICK SILU HARDSWISH HARDSIGMOID EXP EXPM1 SOFTPLUS "
    "GELU_ERF XIELU FLOOR CEIL ROUND TRUNC ");
const auto kGatedOps = words_of("REGLU GEGLU SWIGLU SWIGLU_OAI GEGLU_ERF GEGLU_QUICK SWIGLU_CLAMP ");

// The first release of each op that came after 0.9.4. Builds between two releases bear the earlier number.
constexpr std::array<std::pair<std::string_view, Version>, 11> kArrivals = {{
    {"CUMSUM", {0, 9, 5}},
    {"TRI", {0, 9, 5}},
    {"FILL", {0, 9, 5}},
    {"SOLVE_TRI", {0, 9, 5}},
    {"TOP_K", {0, 9, 5}},
    {"GATED_DELTA_NET", {0, 9, 8}},
    {"COL2IM_1D", {0, 15, 0}},
    {"LIGHTNING_INDEXER", {0, 17, 0}},
    {"DSV4_HC_COMB", {0, 17, 0}},
    {"DSV4_HC_PRE", {0, 17, 0}},
    {"DSV4_HC_POST", {0, 17, 0}},
}};

bool exists_in(std::string_view op, Version version) {
  return std::ranges::none_of(kArrivals,
                              [&](const auto& entry) { return entry.first == op && version < entry.second; });
}

}  // namespace

const Type* type_with_id(int64_t id) {
  const auto* found = std::ranges::find(kTypes, id, &Type::id);
  return found == kTypes.end() ? nullptr : found;
}

const Type* type_named(std::string_view name) {
  const auto* found = std::ranges::find(kTypes, name, &Type::name);
  return found == kTypes.end() ? nullptr : found;
}

std::string_view sub_op_name(std::string_view op_class, int64_t id) {
  if (op_class != "UNARY" && op_class != "GLU") return {};
  const auto& names = op_class == "GLU" ? kGatedOps : kUnaryOps;
  return id >= 0 && id < std::ssize(names) ? names[static_cast<size_t>(id)] : std::string_view();
}

std::optional<SubOp> sub_op_named(std::string_view name) {
  for (const auto& [op_class, names] : {std::pair("UNARY", &kUnaryOps), std::pair("GLU", &kGatedOps)}) {
    if (const auto found = std::ranges::find(*names, name); found != names->end())
      return SubOp{op_class, static_cast<int32_t>(found - names->begin())};
  }
  return std::nullopt;
}

std::optional<Version> parse_version(std::string_view text) {
  Version version{};
  int end = 0;
  const std::string whole(text);
  const int fields =  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): four digits cannot overflow
      std::sscanf(whole.c_str(), "%4d.%4d%n.%4d%n", version.data(), &version[1], &end, &version[2], &end);
  return fields >= 2 && !std::isdigit(static_cast<unsigned char>(whole[static_cast<size_t>(end)]))
             ? std::optional(version)
             : std::nullopt;
}

std::optional<int32_t> op_id(std::string_view name, Version version) {
  const auto found = std::ranges::find(kOps, name);
  if (found == kOps.end() || !exists_in(name, version)) return std::nullopt;
  return static_cast<int32_t>(std::count_if(kOps.begin(), found, [&](auto op) { return exists_in(op, version); }));
}

}  // namespace opscope::model::ggml
