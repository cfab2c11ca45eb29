// libFuzzer's entry points for the target that MUSTER_FUZZ_TARGET names. It needs no corpus to start from.
#include <cstdint>

#include "tests/fuzz/script.h"
#include "tests/fuzz/target.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  muster::fuzz::MUSTER_FUZZ_TARGET().run({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" __attribute__((visibility("default"))) std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data,
                                                                                      std::size_t size,
                                                                                      std::size_t max_size,
                                                                                      unsigned seed) {
  std::mt19937 random(seed);
  if (random() % 4 == 0) return LLVMFuzzerMutate(data, size, max_size);
  const auto& [run, seeds, change_value] = muster::fuzz::MUSTER_FUZZ_TARGET();
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const bool afresh = size < 2 || random() % 20 == 0;
  return muster::fuzz::mutate(afresh ? seeds[random() % seeds.size()] : input, seeds, change_value, random)
      .copy(reinterpret_cast<char*>(data), max_size);
}
