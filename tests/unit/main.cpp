#include <gtest/gtest.h>

#include <cstdlib>

int main(int argc, char** argv) {
  // A fixed seed, unless the caller wants to explore with another.
  setenv("RC_PARAMS", "seed=1", 0);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
