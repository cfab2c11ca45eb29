// Runs the targets on a fixed series of mutated seeds, with any compiler. With a number, it runs that many of each.
#include <cstdlib>
#include <iostream>

#include "tests/fuzz/script.h"
#include "tests/fuzz/target.h"

int main(int argc, char** argv) {
  using namespace muster::fuzz;
  constexpr unsigned kMostMutations = 8;
  const unsigned long rounds = argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 3000;
  for (const Target* target : {&agent_target(), &client_target(), &zookeeper_target()}) {
    for (const std::string& seed : target->seeds) target->run(seed);
    for (unsigned round = 0; round < rounds; ++round) {
      std::mt19937 random(round);
      std::string input = target->seeds[round % target->seeds.size()];
      for (auto left = 1 + random() % kMostMutations; left > 0; --left)
        input = mutate(input, target->seeds, target->change_value, random);
      target->run(input);
    }
  }
  std::cout << "the targets kept their promises on " << rounds << " inputs each\n";
}
