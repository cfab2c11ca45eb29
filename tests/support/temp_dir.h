// Scratch files. Like all of tests/support, this throws if the machine does not let it do its job.
#pragma once

#include <string>
#include <string_view>

namespace muster::test {

/// Where each TempDir is made. Not $TMPDIR: that may be too long for a socket's path, or closed to the user that a
/// server runs as.
inline const char* temp_parent = "/tmp";

/// A new directory that other users can pass through. It is removed with all that it holds.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

  /// Creates or replaces a file, and gives its path.
  std::string write(std::string_view name, std::string_view content) const;

 private:
  std::string path_;
};

/// Empty if there is no such file.
std::string read_file(const std::string& path);

}  // namespace muster::test
