// Records, which are all the state there is, and events, which are all that happens to them.
#pragma once

#include <charconv>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "agent/core/support/text_map.h"
#include "agent/core/support/types.h"

namespace muster::core {

/// What a record is. The numbers are stored. An agent keeps records of a kind that it does not know, and acts on none.
enum class Kind : std::uint8_t {
  kData = 0,     ///< A client's key. See formats/key_record.h.
  kSession = 1,  ///< See formats/session_record.h.
  kLock = 2,     ///< See formats/lock_record.h.
  kMarker = 3,   ///< See formats/markers.h.
  // See formats/job_records.h for these four.
  kJob = 4,
  kTaskState = 5,
  kWorker = 6,
  kPart = 7,
  kNode = 8,  ///< See formats/node_record.h.
};

/// Reads an id in a record's key. Gives 0 if these are not hex digits.
inline std::int64_t from_hex(std::string_view digits) {
  std::int64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, 16);
  return number;
}

/// Who wrote a record.
struct Author {
  std::string name;
  std::string host;
  std::int64_t uid = 0;
  std::int64_t pid = 0;
  std::string user;  ///< The name that the uid has on that host. It is empty if that is not known.
  std::string json;  ///< The stored form: {"name", "host", "uid", "pid"}, and "user" and "job" unless they are empty.
  std::string job;   ///< The label of the job that wrote on this author's behalf, if one did.

  /// For a message, such as "deploy (user ann, pid 52 on web-1)".
  std::string describe() const;
};

using AuthorPtr = std::shared_ptr<const Author>;

AuthorPtr make_author(std::string name, std::string host, std::int64_t uid, std::int64_t pid, std::string user = {},
                      std::string job = {});

/// Parses stored authors, and shares one copy among the records that have the same.
class AuthorTable {
 public:
  AuthorPtr intern(std::string_view json);

 private:
  TextMap<AuthorPtr> known_;
};

/// How a record came to its present version. The log does not hold this, so that a put need not read the key's last
/// version. It is worked out wherever events are applied: in the replica, and in the store's checkpoint.
struct Lineage {
  Revision created = 0;  ///< The revision of the add.
  std::int64_t created_ms = 0;
  std::int64_t version = 0;  ///< It is 1 after the add, and one more after each update. 0 means that it is not known.
};

/// A record's parts, for making one.
struct RecordFields {
  Kind kind = Kind::kData;
  std::string_view key;     ///< UTF-8, at most kMaxRecordKeyBytes.
  std::string_view value;   ///< Any bytes, at most 2 MiB.
  std::string_view detail;  ///< A JSON object, or empty.
  SessionId owner{};        ///< The session whose end removes it.
  AuthorPtr author;
  Revision revision = 0;
  std::int64_t time_ms = 0;
  Lineage lineage;  ///< Only a record from the checkpoint has one.
};

inline constexpr std::size_t kMaxRecordKeyBytes = 1100;

/// A shared reference to one version of a record, or to none. It takes one allocation, since a replica has millions.
///
/// A record is made with revision 0. It is stamped when it commits, and given its lineage when it is applied. Nothing
/// else about it ever changes. The count of references is not atomic, so records stay on the thread that made them.
class Record {
 public:
  Record() = default;
  explicit Record(RecordFields fields) : Record(std::move(fields), nullptr) {}
  /// A record whose value is a part of `lender`'s, and is not copied. It keeps the whole lender alive.
  static Record borrowing(RecordFields fields, const Record& lender) { return {std::move(fields), &lender}; }
  bool borrows() const { return body_->borrows; }
  Record(const Record& other) : body_(other.body_) {
    if (body_ != nullptr) ++body_->references;
  }
  Record(Record&& other) noexcept : body_(std::exchange(other.body_, nullptr)) {}
  Record& operator=(Record other) noexcept {
    std::swap(body_, other.body_);
    return *this;
  }
  ~Record() {
    if (body_ != nullptr && --body_->references == 0) destroy();
  }

  explicit operator bool() const { return body_ != nullptr; }
  bool operator==(const Record&) const = default;

  Kind kind() const { return body_->kind; }
  std::string_view key() const { return {text(), body_->key_size}; }
  std::string_view detail() const { return {text() + body_->key_size, body_->detail_size}; }
  std::string_view value() const {
    return {body_->borrows ? loan().value : text() + body_->key_size + body_->detail_size, body_->value_size};
  }
  SessionId owner() const { return body_->owner; }
  const AuthorPtr& author() const { return body_->author; }
  Revision revision() const { return body_->revision; }
  /// Whether it has its revision. A record that is only in a draft has none yet.
  bool committed() const { return revision() != 0; }
  std::int64_t time_ms() const { return body_->time_ms; }
  const Lineage& lineage() const { return body_->lineage; }
  std::size_t bytes() const { return std::size_t{body_->key_size} + body_->value_size + body_->detail_size; }

  /// The parts, which view this record, without the lineage.
  RecordFields fields() const { return {kind(), key(), value(), detail(), owner(), author(), revision(), time_ms()}; }

  /// A record with the same contents, to be committed under a new revision.
  Record uncommitted_copy() const { return Record({kind(), key(), value(), detail(), owner(), author()}); }

  void stamp(Revision revision, std::int64_t time_ms) const {
    body_->revision = revision;
    body_->time_ms = time_ms;
  }
  void set_lineage(Lineage lineage) const { body_->lineage = lineage; }

 private:
  /// It is followed in memory by a Loan if the record borrows, then the key and the detail, and then the value if not.
  struct Body {
    AuthorPtr author;
    Revision revision;
    std::int64_t time_ms;
    Lineage lineage;
    SessionId owner;
    std::uint32_t references;
    std::uint32_t value_size;
    std::uint32_t detail_size;
    std::uint16_t key_size;
    Kind kind;
    bool borrows;
  };
  struct Loan {
    Body* lender;
    const char* value;
  };

  Record(RecordFields fields, const Record* lender);
  Loan& loan() const { return *reinterpret_cast<Loan*>(body_ + 1); }
  char* text() const { return reinterpret_cast<char*>(body_ + 1) + (body_->borrows ? sizeof(Loan) : 0); }
  void destroy();

  Body* body_ = nullptr;
};

/// The numbers are stored.
enum class Action : std::uint8_t { kAdd = 0, kUpdate = 1, kDelete = 2 };

/// Why a record went. A key that a client deleted has no cause.
///
/// A delete's detail has it in the members "cause" and "by", and so does an evicted session's. The names are stored,
/// and clients see them. A later release may have others.
struct Cause {
  static constexpr std::string_view kReleased = "released";  ///< The client gave up its place in a lock's queue.
  static constexpr std::string_view kDropped = "dropped";    ///< The client resumed its session without that place.
  static constexpr std::string_view kExited = "exited";      ///< The client closed its session, or died.
  static constexpr std::string_view kExpired = "expired";    ///< The client or its agent was silent for T.
  static constexpr std::string_view kEvicted = "evicted";
  static constexpr std::string_view kRewound = "rewound";  ///< The database lost writes.
  static constexpr std::string_view kTtl = "ttl";          ///< The key's time to live passed.

  Cause() = default;
  Cause(std::string_view its_name, AuthorPtr evictor = {})  // NOLINT(google-explicit-constructor)
      : name(its_name), by(std::move(evictor)) {}

  /// The JSON members, without braces.
  std::string members() const;
  /// The detail of a delete that has this cause.
  std::string detail() const { return '{' + members() + '}'; }

  std::string name;  ///< It is empty if there is no cause.
  AuthorPtr by;      ///< Who asked for an eviction.
};

/// Gives no cause if the record's detail has none, or cannot be read.
Cause cause_of(const Record& record);

/// How the detail begins of a key's delete that was logged without the key's last value, to keep a large delete quick.
inline constexpr std::string_view kValueOmitted = R"({"omitted":true)";

/// One change. The record of a key's delete has the last value, with the revision, time and author of the delete.
struct Event {
  Record record;
  BatchId batch{};
  Action action = Action::kAdd;
  bool last = false;  ///< Whether it ends its transaction.

  /// For a delete whose value is omitted, the version that it deleted. Only the replica that applied it can set this.
  Record deleted;

  Position position() const { return {record.revision(), batch}; }
  bool value_omitted() const { return action == Action::kDelete && record.detail().starts_with(kValueOmitted); }
};

}  // namespace muster::core
