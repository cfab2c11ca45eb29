// The bytes of a file or a pipe, decompressed if they are gzip.
#pragma once

#include <zlib.h>

#include <string>
#include <string_view>

#include "libclient/base/descriptor.h"

namespace muster::cli {

/// It uses inflate and not gzread, which silently ignores whatever follows the last gzip member. Throws Failure.
class ByteReader {
 public:
  ByteReader(std::string name, Descriptor file);
  ByteReader(const ByteReader&) = delete;
  ByteReader& operator=(const ByteReader&) = delete;
  ~ByteReader() { inflateEnd(&gzip_); }

  const std::string& name() const { return name_; }

  /// Gives the next block. Only the last one is short, and after it they are empty.
  std::string read_block();

  /// Refuses the whole file. `problem` follows its name.
  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  std::string read_raw_block();

  std::string name_;
  Descriptor file_;
  bool ended_ = false;
  std::string raw_ = read_raw_block();
  bool compressed_ = raw_.starts_with("\x1f\x8b");
  bool inside_member_ = false;
  z_stream gzip_{};
};

}  // namespace muster::cli
