#include "agent/store/sqlite/file_guard.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <utility>

namespace muster::store {
namespace {

// Sizes and offsets in the log and in its index.
constexpr int kLogHeaderBytes = 32;
constexpr int kLogHeaderSaltAt = 16;
constexpr int kFrameHeaderBytes = 24;
constexpr int kFrameSaltAt = 8;
constexpr int kIndexRegionBytes = 32'768;
constexpr int kIndexPageBytesAt = 14;
constexpr int kIndexFramesAt = 16;
constexpr int kIndexSaltAt = 32;
constexpr int kIndexCopiedAt = 96;
constexpr int kIndexAttemptedAt = 128;
constexpr int kCheckpointLock = 1;  ///< The number of the index's lock that a checkpoint holds while it runs.

template <class T>
T read_memory(const volatile void* start, int offset) {
  T value;
  std::memcpy(&value, static_cast<const char*>(const_cast<const void*>(start)) + offset, sizeof value);
  return value;
}

/// This reads through SQLite's own descriptor, since closing another would drop SQLite's locks on the file.
template <class T>
T read_sqlite_file(sqlite3_file* file, std::int64_t offset) {
  T value{};
  file->pMethods->xRead(file, &value, sizeof value, offset);
  return value;
}

/// All zeros if there is no such file.
struct stat status_at(const std::string& path) {
  struct stat status{};
  ::stat(path.c_str(), &status);
  return status;
}

bool is_being_checkpointed(sqlite3_file* database) {
  const auto change_lock = [&](int how) {
    return database->pMethods->xShmLock(database, kCheckpointLock, 1, how | SQLITE_SHM_SHARED);
  };
  const int status = change_lock(SQLITE_SHM_LOCK);
  if (status == SQLITE_OK) change_lock(SQLITE_SHM_UNLOCK);
  return status == SQLITE_BUSY;
}

/// A length of 0 reaches to the end.
bool is_range_locked(int fd, off_t start, off_t length) {
  struct flock range{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
  return ::fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

}  // namespace

SqliteFileGuard::Inodes SqliteFileGuard::inodes_at(const std::string& path) {
  Inodes inodes{};
  for (std::size_t file = 0; file < inodes.size(); ++file) inodes[file] = status_at(path + kSuffixes[file]).st_ino;
  return inodes;
}

// Each connection holds a shared lock on one byte of the lock file. The byte's offset is a hash of its files' inodes.
off_t SqliteFileGuard::lock_offset(const Inodes& inodes) {
  const std::string_view bytes(reinterpret_cast<const char*>(inodes.data()), sizeof inodes);
  std::uint64_t hash = 0;
  for (const char byte : bytes) hash = hash * 1'000'003 + static_cast<unsigned char>(byte);
  return static_cast<off_t>(hash >> 2U) + 1;
}

bool SqliteFileGuard::has_stale_user(const std::string& path, int lock_fd) {
  const off_t current = lock_offset(inodes_at(path));
  return is_range_locked(lock_fd, 0, current) || is_range_locked(lock_fd, current + 1, 0);
}

SqliteFileGuard::SqliteFileGuard(sqlite3* handle, std::string path, int lock_fd)
    : handle_(handle),
      path_(std::move(path)),
      inodes_(inodes_at(path_)),
      lock_size_(status_at(path_ + "-lock").st_size) {
  sqlite3_file_control(handle, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&database_));
  sqlite3_file_control(handle, "main", SQLITE_FCNTL_JOURNAL_POINTER, static_cast<void*>(&log_));
  struct flock range{.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = lock_offset(inodes_), .l_len = 1};
  ::fcntl(lock_fd, F_OFD_SETLK, &range);
  last_ = take_snapshot();
}

SqliteFileGuard::LogIndex SqliteFileGuard::read_index() const {
  volatile void* memory = nullptr;
  database_->pMethods->xShmMap(database_, 0, kIndexRegionBytes, /*extend=*/0, &memory);
  if (memory == nullptr) return {};
  const auto page_bytes = read_memory<std::uint16_t>(memory, kIndexPageBytesAt);
  return {.salt = read_memory<std::uint64_t>(memory, kIndexSaltAt),
          .frames = read_memory<std::uint32_t>(memory, kIndexFramesAt),
          .page_bytes = page_bytes == 1 ? 65'536U : page_bytes,
          .copied_frames = read_memory<std::uint32_t>(memory, kIndexCopiedAt),
          .attempted_frames = read_memory<std::uint32_t>(memory, kIndexAttemptedAt)};
}

SqliteFileGuard::Snapshot SqliteFileGuard::take_snapshot() const {
  const LogIndex index = read_index();
  const struct stat status = status_at(path_);
  return {index, status.st_mtim.tv_sec * std::int64_t{1'000'000'000} + status.st_mtim.tv_nsec, status.st_size,
          read_sqlite_file<Header>(database_, 0)};
}

// The log's header and its last frame both carry the salt that the index has.
bool SqliteFileGuard::log_is_intact() const {
  const LogIndex index = read_index();
  if (index.frames == 0) return true;
  const std::int64_t last_frame =
      kLogHeaderBytes + std::int64_t{index.frames - 1} * (kFrameHeaderBytes + index.page_bytes);
  return read_sqlite_file<std::uint64_t>(log_, kLogHeaderSaltAt) == index.salt &&
         read_sqlite_file<std::uint64_t>(log_, last_frame + kFrameSaltAt) == index.salt;
}

std::optional<SqliteFileGuard::Damage> SqliteFileGuard::find_damage() {
  using enum Damage::Kind;
  if (status_at(path_ + "-lock").st_size > lock_size_) return Damage{kFoundByAnotherAgent, path_};
  const Inodes inodes = inodes_at(path_);
  if (inodes[0] != inodes_[0]) return Damage{kUnlinked, path_};
  // Reading the mapped index past the end of its file would raise SIGBUS.
  if (const struct stat index = status_at(path_ + "-shm");
      index.st_ino == inodes_[2] && index.st_size < kIndexRegionBytes) {
    return Damage{kLogOverwritten, path_ + "-shm"};
  }
  if (!log_is_intact()) return Damage{kLogOverwritten, path_ + "-wal"};

  // In WAL mode only a checkpoint writes to the database, and each marks the index as it begins and ends.
  const Snapshot now = take_snapshot();
  const bool written = now.modified_ns != last_.modified_ns || now.size != last_.size || now.header != last_.header;
  const bool in_checkpoint = written && is_being_checkpointed(database_);
  const LogIndex index = read_index();  // Read again, since a checkpoint may have begun or ended meanwhile.
  const bool checkpointed = index.salt != last_.index.salt || index.copied_frames != last_.index.copied_frames ||
                            index.attempted_frames != last_.index.attempted_frames;
  if (written && !in_checkpoint && !checkpointed) return Damage{kDatabaseOverwritten, path_};
  last_ = now;

  // This comes last, since its remedy is a checkpoint, which is safe only if nothing was overwritten.
  for (std::size_t file = 1; file < inodes.size(); ++file) {
    if (inodes[file] != inodes_[file]) return Damage{kUnlinked, path_ + kSuffixes[file]};
  }
  return std::nullopt;
}

void SqliteFileGuard::salvage(const Damage& damage) {
  if (damage.kind == Damage::Kind::kUnlinked) {
    // The open files still belong together. This makes the old database whole, wherever it is now, and empties the
    // log, which SQLite would otherwise replay into a new database of the same name.
    sqlite3_wal_checkpoint_v2(handle_, "main", SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr);
    return;
  }
  // A longer lock file tells the other agents, who may have missed the damage, and must not checkpoint.
  std::error_code ignored;
  std::filesystem::resize_file(path_ + "-lock", lock_size_ + 1, ignored);
  if (damage.kind == Damage::Kind::kDatabaseOverwritten) {
    // The log belongs to the old content, and must not be replayed into the new. If only the file's time has changed,
    // the content may be the same, and then the log holds its latest commits.
    const Snapshot now = take_snapshot();
    if (now.size != last_.size || now.header != last_.header) {
      std::rename((path_ + "-wal").c_str(), (path_ + "-wal.old").c_str());
    }
  }
}

}  // namespace muster::store
