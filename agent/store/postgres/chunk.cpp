#include "agent/store/postgres/chunk.h"

#include "agent/store/common/driver.h"

namespace muster::store {
namespace {

/// The numbers of a header, in the order of kPostgresHeader.
using Header = std::array<std::int64_t, kPostgresHeader.size() - 1>;

}  // namespace

PackedPostgresChunk::PackedPostgresChunk(const std::vector<core::Event>& changes) {
  std::string header;
  std::string_view author;
  std::int64_t author_at = 0;
  headers = postgres_array(changes, [&](const core::Event& change) -> std::string_view {
    const core::Record& record = change.record;
    const std::int64_t value_at = std::ssize(bodies);
    bodies.append(record.value()).append(record.detail());
    if (record.author()->json != author) {
      author = record.author()->json;
      author_at = std::ssize(bodies);
      bodies += author;
    }
    const Header numbers{number(change.action),
                         number(change.last),
                         number(record.owner()),
                         value_at,
                         std::ssize(record.value()),
                         std::ssize(record.detail()),
                         author_at,
                         std::ssize(author),
                         number(record.kind())};
    header.clear();
    for (std::size_t field = 0; field < numbers.size(); ++field)
      put_number(header, numbers[field], kPostgresHeader[field].width);
    return header.append(record.key());
  });
}

StoredRow PostgresChunk::event(core::Revision revision) const {
  std::string_view header = headers_.bytes(revision - first());
  Header numbers{};
  for (std::size_t field = 0; field < numbers.size(); ++field)
    numbers[field] = postgres_integer(take_bytes(header, kPostgresHeader[field].width));
  const auto [action, last, owner, value_at, value_size, detail_size, author_at, author_size, kind] = numbers;
  const auto body = [this](std::size_t offset, std::size_t size) {
    std::string_view bodies = row_.bytes(kBodies);
    return take_bytes(bodies, offset + size).substr(offset);
  };
  return {kind,
          header,
          body(value_at, value_size),
          body(value_at + value_size, detail_size),
          owner,
          body(author_at, author_size),
          revision,
          row_.integer(kTime),
          row_.integer(kBatch),
          action,
          last != 0};
}

}  // namespace muster::store
