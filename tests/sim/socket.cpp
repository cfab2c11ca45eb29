#include "tests/sim/socket.h"

#include <array>

#include "libclient/base/limits.h"
#include "tests/sim/transcript.h"

namespace muster::sim {

std::size_t Pipe::write(std::string_view bytes) {
  const std::size_t taken = std::min(bytes.size(), capacity_bytes_ - buffer_.size());
  buffer_ += bytes.substr(0, taken);
  writer_waits_ = taken < bytes.size();
  if (taken > 0) reader_.poke();
  return taken;
}

std::string Pipe::read() {
  if (buffer_.empty()) return {};
  Random& random = scheduler_.random;
  std::string bytes = buffer_.substr(0, random.one_in(10) ? 1 + random.below(buffer_.size()) : buffer_.size());
  buffer_.erase(0, bytes.size());
  if (!buffer_.empty() || closed_) reader_.poke();
  if (std::exchange(writer_waits_, false)) writer_.poke();
  if (scheduler_.tracing() && protocol_ == Protocol::kMuster) trace(bytes);
  return bytes;
}

void Pipe::close() {
  closed_ = true;
  reader_.poke();
}

void Pipe::trace(std::string_view bytes) {
  constexpr auto kHidden = std::to_array<std::string_view>({"batch", "time_ms", "author", "secret", "registry"});
  base::Parser parser(base::kMaxReplyBytes, base::kMaxReplyValues);
  untraced_ += bytes;
  for (auto parsed = parser.parse(untraced_); parsed.value != nullptr; parsed = parser.parse(untraced_)) {
    scheduler_.trace("{} reads from {}: {}", reader_.name, writer_.name, render(*parsed.value, kHidden));
    untraced_.erase(0, parsed.size);
  }
}

}  // namespace muster::sim
