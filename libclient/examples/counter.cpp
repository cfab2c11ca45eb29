// Adds to a shared counter under a lock, with muster.hpp. Run several at once: no increment is lost.
//
// Usage: counter TIMES
#include <iostream>
#include <muster.hpp>
#include <mutex>
#include <string>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: counter TIMES\n";
    return 64;
  }
  const muster::Client client;
  const muster::Lock lock(client, "/locks/counter");
  for (int left = std::stoi(argv[1]); left > 0; --left) {
    const std::lock_guard guard(lock);
    // A holder's cached reads see all that the last holder wrote.
    muster::Result old = client.get("/counter", {.flags = MUSTER_CACHED});
    const long count = old.status() == MUSTER_NOT_FOUND ? 0 : std::stol(std::string(std::move(old).or_throw().value()));
    // The token makes the write fail if this process was frozen and has lost the lock.
    const muster_condition held{.test = MUSTER_IF_LOCK, .key = "/locks/counter", .token = lock.token()};
    client.put("/counter", std::to_string(count + 1), {.conditions = {held}}).or_throw();
    std::cout << count + 1 << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
