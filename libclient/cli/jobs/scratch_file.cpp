#include "libclient/cli/jobs/scratch_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "libclient/cli/failure.h"

namespace muster::cli {

ScratchFile::ScratchFile() {
  const char* const directory = std::getenv("TMPDIR");
  const int fd = open(directory != nullptr ? directory : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
  file_ = Descriptor(fd >= 0 ? fd : must(memfd_create("scratch", MFD_CLOEXEC), "make a temporary file"));
}

std::size_t ScratchFile::size() const {
  struct stat status{};
  must(fstat(fd(), &status), "examine a temporary file");
  return status.st_size;
}

void ScratchFile::write(std::size_t offset, std::string_view bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    done += must(pwrite(fd(), bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done)),
                 "write a temporary file in $TMPDIR");
  }
}

std::string ScratchFile::read(std::size_t offset, std::size_t size) const {
  std::string bytes(size, '\0');
  if (std::cmp_not_equal(pread(fd(), bytes.data(), size, static_cast<off_t>(offset)), size)) {
    throw Failure(kSystemFault, "cannot read a temporary file back; check the disk of $TMPDIR");
  }
  return bytes;
}

}  // namespace muster::cli
