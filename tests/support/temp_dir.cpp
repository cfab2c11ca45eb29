#include "tests/support/temp_dir.h"

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/support/socket.h"

namespace muster::test {

TempDir::TempDir() : path_(std::string(temp_parent) + "/muster-test-XXXXXX") {
  require(mkdtemp(path_.data()) != nullptr && chmod(path_.c_str(), 0755) == 0, "create " + path_);
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempDir::write(std::string_view name, std::string_view content) const {
  std::string file = *this / name;
  require((std::ofstream(file, std::ios::binary) << content).flush().good(), "write " + file);
  return file;
}

std::string read_file(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

}  // namespace muster::test
