#include "tests/bench/workloads/keys.h"

#include <fmt/format.h>

#include <charconv>
#include <random>

namespace muster::bench {
namespace {

constexpr std::size_t kKeyBytes = 32;
constexpr std::size_t kStampBytes = 12;

}  // namespace

std::vector<Client*> connect_all(Driver& driver, Shape shape) {
  std::vector<Client*> clients(shape.connections);
  for (Client*& client : clients) client = &driver.connect({.alone = shape.connections * shape.depth == 1});
  return clients;
}

Keys make_keys(std::size_t count, std::string_view parent) {
  Keys keys(count);
  for (std::size_t index = 0; index < count; ++index) {
    keys[index] = fmt::format("{}/{:0{}}", parent, index, kKeyBytes - parent.size() - 1);
  }
  return keys;
}

std::string make_value(std::size_t bytes) {
  static std::minstd_rand random;
  std::string value(bytes, ' ');
  for (char& letter : value) letter = static_cast<char>('a' + random() % 26);
  stamp(value, 0);
  return value;
}

std::string_view stamp(std::string& value, std::size_t number) {
  for (std::size_t place = kStampBytes; place-- > 0; number /= 10) value[place] = static_cast<char>('0' + number % 10);
  return value;
}

std::size_t stamp_of(std::string_view value) {
  std::size_t number = std::string::npos;
  std::from_chars(value.begin(), value.begin() + std::min(kStampBytes, value.size()), number);
  return number;
}

Timing for_each_key(Driver& driver, Client& client, Op op, const Keys& keys, std::size_t value_bytes) {
  std::vector<std::string> values(std::min<std::size_t>(256, keys.size()), make_value(value_bytes));
  Loop loop(driver, values.size(), [&](const Loop::Lane& lane) {
    const std::size_t index = lane.round * values.size() + lane.index;
    client.send(op, keys[index], stamp(values[lane.index], index), lane.done);
  });
  return loop.run_rounds(keys.size());
}

Keys preload(Trial& trial, Keys keys, std::size_t value_bytes) {
  const auto driver = trial.driver();
  for_each_key(*driver, driver->connect(), Op::kPut, keys, value_bytes);
  return keys;
}

Keys preload(Trial& trial) { return preload(trial, make_keys(trial.scaled(kUsualKeys, 256))); }

Writers::Writers(Trial& trial, const Keys& keys, Shape shape, std::size_t value_bytes)
    : keys_(keys),
      driver_(trial.driver()),
      clients_(connect_all(*driver_, shape)),
      values_(shape.connections * shape.depth),
      loop_(*driver_, values_.size(), [this](const Loop::Lane& lane) {
        const std::string_view value = stamp(values_[lane.index], number_of(lane.index, lane.round));
        clients_[lane.index % clients_.size()]->send(Op::kPut, key_of(lane.index, lane.round), value, lane.done);
      }) {
  for (std::string& value : values_) value = make_value(value_bytes);
}

/// Each lane has keys of its own, if there are enough.
const std::string& Writers::key_of(std::size_t lane, std::size_t round) const {
  const std::size_t each = std::max<std::size_t>(1, keys_.size() / values_.size());
  return keys_[number_of(lane, round % each) % keys_.size()];
}

void Writers::verify() {
  const auto last_key = [&](std::size_t lane) { return key_of(lane, loop_.rounds_of(lane) - 1); };
  for (std::size_t lane = 0; lane < values_.size(); ++lane) {
    // Through the next client, which with several agents is another agent's.
    const std::string found = driver_->call(*clients_[(lane + 1) % clients_.size()], Op::kGet, last_key(lane));
    const std::size_t writer = stamp_of(found) % values_.size();
    check(found == values_[writer] && last_key(writer) == last_key(lane), "an acknowledged put is not there");
  }
}

Timing time_puts(Trial& trial, const Keys& keys, Shape shape, std::size_t value_bytes) {
  Writers writers(trial, keys, shape, value_bytes);
  const Timing timing = trial.measure(writers.loop());
  writers.verify();
  return timing;
}

Timing time_adds(Trial& trial, std::size_t clients) {
  const auto driver = trial.driver();
  const std::vector<Client*> adders = connect_all(*driver, {clients, 1});
  const std::string counter = make_keys(1, "/counter").front();
  std::atomic<std::size_t> sent = 0;
  Loop loop(*driver, clients, [&](const Loop::Lane& lane) {
    ++sent;
    adders[lane.index]->send(Op::kAdd, counter, {}, lane.done);
  });
  const Timing timing = trial.measure(loop);
  check(driver->call(*adders.front(), Op::kGet, counter) == std::to_string(sent), "an add was lost or repeated");
  return timing;
}

Timing time_gets(Trial& trial, const Keys& keys, Shape shape, Op op, std::size_t value_bytes) {
  const auto driver = trial.driver();
  const std::vector<Client*> clients = connect_all(*driver, shape);
  const std::size_t lanes = shape.connections * shape.depth;
  // A large prime scatters the reads over the keys.
  const auto index_of = [&](const Loop::Lane& lane) { return (lane.round * lanes + lane.index) * 7919 % keys.size(); };
  Loop loop(
      *driver, lanes,
      [&](const Loop::Lane& lane) {
        clients[lane.index % clients.size()]->send(op, keys[index_of(lane)], {}, lane.done);
      },
      [&](const Loop::Lane& lane, std::string_view value) {
        return value.size() == value_bytes && stamp_of(value) == index_of(lane);
      });
  return trial.measure(loop);
}

}  // namespace muster::bench
