// The puts and gets that most workloads are made of.
#pragma once

#include <span>

#include "tests/bench/trial.h"

namespace muster::bench {

inline constexpr std::size_t kValueBytes = 256;
inline constexpr std::size_t kUsualKeys = 10'000;

using Keys = std::vector<std::string>;

std::vector<Client*> connect_all(Driver& driver, Shape shape);

/// Children of `parent`, of 32 bytes each.
Keys make_keys(std::size_t count, std::string_view parent = "/bench");

/// Random letters, which start with a number that can be checked.
std::string make_value(std::size_t bytes = kValueBytes);
std::string_view stamp(std::string& value, std::size_t number);
std::size_t stamp_of(std::string_view value);

/// Does `op` once to each key, 256 at a time. A value is stamped with its key's index.
Timing for_each_key(Driver& driver, Client& client, Op op, const Keys& keys, std::size_t value_bytes = kValueBytes);

/// Writes the keys through a client of its own.
Keys preload(Trial& trial, Keys keys, std::size_t value_bytes = kValueBytes);
Keys preload(Trial& trial);

/// Clients that overwrite the keys in turn.
class Writers {
 public:
  Writers(Trial& trial, const Keys& keys, Shape shape, std::size_t value_bytes = kValueBytes);

  Loop& loop() { return loop_; }
  /// Reads each lane's last write back. Lanes that share a key may find each other's.
  void verify();

 private:
  const std::string& key_of(std::size_t lane, std::size_t round) const;
  std::size_t number_of(std::size_t lane, std::size_t round) const { return round * values_.size() + lane; }

  const Keys& keys_;
  std::unique_ptr<Driver> driver_;
  std::vector<Client*> clients_;
  std::vector<std::string> values_;
  Loop loop_;
};

Timing time_puts(Trial& trial, const Keys& keys, Shape shape, std::size_t value_bytes = kValueBytes);
/// Every client adds 1 to the same counter, again and again.
Timing time_adds(Trial& trial, std::size_t clients);
/// The keys must be as `preload` left them.
Timing time_gets(Trial& trial, const Keys& keys, Shape shape, Op op, std::size_t value_bytes = kValueBytes);

}  // namespace muster::bench
