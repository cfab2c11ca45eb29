// A temporary file, for data that is too large to hold in memory.
#pragma once

#include <string>
#include <string_view>

#include "libclient/base/descriptor.h"

namespace muster::cli {

/// A file with no name in $TMPDIR, or in memory if that cannot be written. Reading and writing leave its offset at the
/// start. Throws Failure.
class ScratchFile {
 public:
  ScratchFile();

  int fd() const { return file_.get(); }
  std::size_t size() const;
  void write(std::size_t offset, std::string_view bytes) const;
  std::string read(std::size_t offset, std::size_t size) const;
  Descriptor take() { return std::move(file_); }

 private:
  Descriptor file_;
};

}  // namespace muster::cli
