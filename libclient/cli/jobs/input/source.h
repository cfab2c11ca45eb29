// A file, as a stream of UTF-8.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "libclient/base/limits.h"
#include "libclient/cli/jobs/input/byte_reader.h"

namespace muster::cli {

/// The most text that one row may take: the largest value, with each byte escaped, fits.
inline constexpr std::size_t kMaxRowTextBytes = 8 * base::kMiB;

/// It starts some files, and so it can also start any line of files that were joined.
inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

/// Holds one block at a time. It drops a byte-order mark, and converts UTF-16 that has one. Throws Failure.
class Source {
 public:
  /// `on_bytes` sees each block after decompression and before conversion.
  Source(std::string name, Descriptor file, std::function<void(std::string_view)> on_bytes = nullptr);

  const std::string& name() const { return file_.name(); }

  /// Gives the unread part of the current block, which is empty only at the end of the file.
  std::string_view peek() {
    if (at_ == text_.size()) fill();
    return std::string_view(text_).substr(at_);
  }
  void skip(std::size_t size) { at_ += size; }

  /// Reads up to the next line feed. Of a line that is too long, it keeps more than kMaxRowTextBytes but not all.
  bool read_line(std::string& line);

  /// Refuses the whole file. `problem` follows its name.
  [[noreturn]] void refuse(std::string_view problem) const { file_.refuse(problem); }

 private:
  enum class Encoding { kUtf8, kUtf16Little, kUtf16Big };

  void fill();
  void decode();

  ByteReader file_;
  std::function<void(std::string_view)> on_bytes_;
  Encoding encoding_ = Encoding::kUtf8;
  std::string text_;
  std::size_t at_ = 0;
  std::u16string units_;  ///< Half a surrogate pair, between blocks.
};

}  // namespace muster::cli
