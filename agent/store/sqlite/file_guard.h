// Notices when the files of an open SQLite database are removed, replaced or overwritten.
#pragma once

#include <sqlite3.h>
#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace muster::store {

/// SQLite goes on using a file that has lost its name, and trusts its cache of one that was overwritten, so it would
/// acknowledge writes that nobody can read again.
class SqliteFileGuard {
 public:
  /// The database, its write-ahead log, the log's index, and the agents' lock file.
  static constexpr std::array kSuffixes{"", "-wal", "-shm", "-lock"};

  struct Damage {
    enum class Kind { kUnlinked, kDatabaseOverwritten, kLogOverwritten, kFoundByAnotherAgent };
    Kind kind;
    std::string path;
  };

  /// Whether a connection is still open on earlier files of these names. A new one would share some of its files and
  /// not others, and would corrupt both databases.
  static bool has_stale_user(const std::string& path, int lock_fd);

  /// `handle` must have read from the database in WAL mode, so that all the files exist.
  SqliteFileGuard(sqlite3* handle, std::string path, int lock_fd);

  /// Another agent's checkpoint can look like damage, so believe only an answer that was got under the write lock.
  std::optional<Damage> find_damage();

  /// Leaves the files so that the next agent finds a whole database, and makes the other agents stop.
  void salvage(const Damage& damage);

 private:
  using Inodes = std::array<ino_t, kSuffixes.size()>;
  using Header = std::array<char, 100>;

  /// What the log's index says, as sqlite.org/walformat.html describes it.
  struct LogIndex {
    std::uint64_t salt = 0;  ///< It changes each time that the log starts again.
    std::uint32_t frames = 0;
    std::uint32_t page_bytes = 0;
    std::uint32_t copied_frames = 0;
    std::uint32_t attempted_frames = 0;
  };
  struct Snapshot {
    LogIndex index;
    std::int64_t modified_ns = 0;
    off_t size = 0;
    Header header{};
  };

  static Inodes inodes_at(const std::string& path);
  static off_t lock_offset(const Inodes& inodes);
  LogIndex read_index() const;
  Snapshot take_snapshot() const;
  bool log_is_intact() const;

  sqlite3* handle_;
  std::string path_;
  Inodes inodes_;
  off_t lock_size_;
  sqlite3_file* database_ = nullptr;
  sqlite3_file* log_ = nullptr;
  Snapshot last_;
};

}  // namespace muster::store
