#include "libclient/cli/jobs/input/byte_reader.h"

#include <fmt/format.h>

#include "libclient/base/limits.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/wait_notice.h"

namespace muster::cli {
namespace {

constexpr std::size_t kBlockBytes = 64 * base::kKiB;

}  // namespace

ByteReader::ByteReader(std::string name, Descriptor file) : name_(std::move(name)), file_(std::move(file)) {
  constexpr int kGzipOnly = 16;
  if (!compressed_) return;
  if (inflateInit2(&gzip_, kGzipOnly + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  gzip_.next_in = reinterpret_cast<Bytef*>(raw_.data());
  gzip_.avail_in = raw_.size();
}

std::string ByteReader::read_raw_block() {
  std::string block(ended_ ? 0 : kBlockBytes, '\0');
  std::size_t size = 0;
  while (size < block.size() && !ended_) {
    std::optional<WaitNotice> notice;
    if (isatty(file_.get()) != 1) notice.emplace(fmt::format("waiting for {} to send more, or to end", name_));
    const ssize_t got = read(file_.get(), block.data() + size, block.size() - size);
    if (got < 0 && errno != EINTR) refuse(fmt::format("cannot be read: {}", std::strerror(errno)));
    size += std::max<ssize_t>(got, 0);
    ended_ = got == 0;
  }
  block.resize(size);
  return block;
}

std::string ByteReader::read_block() {
  std::string block;
  if (!compressed_) {
    block.swap(raw_);  // The first block was read early, to see whether it is gzip.
    return block.empty() ? read_raw_block() : block;
  }
  block.resize(kBlockBytes);
  gzip_.next_out = reinterpret_cast<Bytef*>(block.data());
  gzip_.avail_out = block.size();
  while (gzip_.avail_out > 0) {
    if (gzip_.avail_in == 0) {
      raw_ = read_raw_block();
      gzip_.next_in = reinterpret_cast<Bytef*>(raw_.data());
      gzip_.avail_in = raw_.size();
      if (raw_.empty() && !inside_member_) break;
    }
    const int status = inflate(&gzip_, Z_NO_FLUSH);
    if (status == Z_BUF_ERROR) refuse("is cut short: its gzip data has no end; copy it again");
    if (status != Z_OK && status != Z_STREAM_END)
      refuse("has damaged gzip data, or other data after it; copy it again");
    inside_member_ = status == Z_OK;
    if (!inside_member_) inflateReset(&gzip_);
  }
  block.resize(block.size() - gzip_.avail_out);
  return block;
}

void ByteReader::refuse(std::string_view problem) const {
  throw Failure(kRefused, fmt::format("{} {}", name_, problem));
}

}  // namespace muster::cli
