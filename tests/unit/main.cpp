#include <gtest/gtest.h>

#include <cstdlib>

int main(int argc, char** argv) {
  // A fixed seed, unless the caller wants to explore with another.
  if (!std::getenv("RC_PARAMS")) putenv(const_cast<char*>("RC_PARAMS=seed=1"));
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
