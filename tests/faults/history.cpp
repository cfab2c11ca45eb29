#include "tests/faults/history.h"

#include <fcntl.h>
#include <unistd.h>

#include <ctime>
#include <fstream>
#include <sstream>

namespace muster::test {
namespace {

void each_field(auto& fact, auto field) {
  [&](auto&... fields) { (field(fields), ...); }(fact.client, fact.start_us, fact.end_us, fact.key, fact.value,
                                                 fact.revision, fact.expected, fact.token, fact.limit, fact.session);
}

}  // namespace

std::int64_t now_us() {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * 1'000'000 + time.tv_nsec / 1000;
}

std::ostream& operator<<(std::ostream& out, const Fact& fact) {
  out << static_cast<char>(fact.kind);
  each_field(fact, [&](const auto& field) { out << ' ' << field; });
  return out;
}

Recorder::Recorder(const std::string& path)
    : file_(open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644)) {
  require(static_cast<bool>(file_), "open " + path);
}

void Recorder::record(const Fact& fact) const {
  // A kill can cut a write short, so a line is marked at both ends.
  std::ostringstream text;
  text << '\n' << fact << " ;";
  const std::string line = text.str();
  require(write(file_.get(), line.data(), line.size()) == std::ssize(line), "record a fact");
}

std::vector<Fact> read_history(const std::string& path) {
  std::vector<Fact> history;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.ends_with(';')) continue;
    Fact& fact = history.emplace_back(Fact{.kind = static_cast<Fact::Kind>(line.front())});
    std::istringstream fields(line.substr(1));
    each_field(fact, [&](auto& field) { fields >> field; });
  }
  return history;
}

}  // namespace muster::test
