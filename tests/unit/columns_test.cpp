// Version 2 of a chunk gives back exactly what went in.
#include <gtest/gtest.h>

#include <random>

#include "base/whole_file.h"
#include "capture/chunk.h"
#include "capture/columns.h"

namespace opscope::capture {
namespace {

std::vector<std::vector<uint8_t>> chunks_of(const std::string& fixture) {
  const std::string file = base::read_whole_file(std::string(OPSCOPE_FIXTURES) + "/" + fixture, 1 << 24);
  std::vector<std::vector<uint8_t>> chunks;
  for (ChunkScanner scanner({reinterpret_cast<const uint8_t*>(file.data()), file.size()});
       const auto it = scanner.next();)
    chunks.emplace_back(it->begin(), it->end());
  return chunks;
}

TEST(Columns, RealChunksComeBackByteForByte) {
  std::vector<uint8_t> scratch((kColumns + 1) * kMaxChunkBytes);
  for (const char* fixture : {"cpu-moe.opscope", "cuda-server-draft.opscope", "ollama-cuda.opscope"}) {
    const auto chunks = chunks_of(fixture);
    EXPECT_GT(chunks.size(), 2U);
    for (const std::vector<uint8_t>& records : chunks) {
      std::vector<uint8_t> joined;
      EXPECT_TRUE(join_columns(split_into_columns(records, scratch), kMaxChunkBytes, joined));
      EXPECT_EQ(joined, records);
    }
  }
}

TEST(Columns, AnyRecordsComeBackOrAreRefusedAndDamageIsHarmless) {
  constexpr size_t kMostBytes = 20'000;
  std::vector<uint8_t> scratch((kColumns + 1) * 2 * kMostBytes);
  std::vector<std::vector<uint8_t>> chunks = chunks_of("cuda-server-waits.opscope");
  std::erase_if(chunks, [](const auto& chunk) { return chunk.size() > kMostBytes; });
  ASSERT_FALSE(chunks.empty());
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 400; ++round) {
    std::vector<uint8_t> records = chunks[random() % chunks.size()];
    records[random() % records.size()] = static_cast<uint8_t>(random() % 2 == 0 ? random() : 0x80);
    const Bytes packed = split_into_columns(records, scratch);
    refused += packed.empty() ? 1 : 0;
    if (packed.empty()) continue;
    std::vector<uint8_t> joined;
    ASSERT_TRUE(join_columns(packed, kMostBytes, joined));
    ASSERT_EQ(joined, records);
    EXPECT_FALSE(join_columns(packed, records.size() - 1, joined));
    EXPECT_FALSE(join_columns(packed.first(random() % packed.size()), kMostBytes, joined));
    std::vector<uint8_t> damaged(packed.begin(), packed.end());
    damaged[random() % damaged.size()] = static_cast<uint8_t>(random());
    EXPECT_TRUE(!join_columns(damaged, kMostBytes, joined) || joined.size() <= kMostBytes);
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, 300);
}

}  // namespace
}  // namespace opscope::capture
