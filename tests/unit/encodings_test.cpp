#include <gmock/gmock.h>

#include "base/base64.h"
#include "property.h"
#include "write/export/protobuf.h"

namespace opscope {
namespace {

TEST(Base64, GivesTheExamplesOfRfc4648) {
  EXPECT_EQ(base::to_base64("f"), "Zg==");
  EXPECT_EQ(base::to_base64("fooba"), "Zm9vYmE=");
  EXPECT_EQ(base::to_base64("foobar"), "Zm9vYmFy");
  EXPECT_EQ(base::from_base64("Zm9v\r\nYg==\r\n"), "foob");
}

TEST(Base64, GivesBackAnyBytes) {
  expect_for_all([](const std::string& bytes) { RC_ASSERT(base::from_base64(base::to_base64(bytes)) == bytes); });
}

TEST(Protobuf, GivesTheExamplesOfItsEncodingGuide) {
  std::string bytes;
  write::Message message(bytes);
  message.add_string(2, "testing");
  write::Message(message, 3).add_integer(1, 150);
  message.add_integer(1, -2);
  EXPECT_EQ(bytes, "\x12\x07testing\x1A\x03\x08\x96\x01\x08\xFE\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01");
}

TEST(Protobuf, ALongFieldGetsALongerLength) {
  std::string bytes;
  write::Message(bytes).add_string(1, std::string(300, 'x'));
  EXPECT_EQ(bytes, "\x0A\xAC\x02" + std::string(300, 'x'));
}

}  // namespace
}  // namespace opscope
