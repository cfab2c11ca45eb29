#include "agent/store/postgres/chunk.h"

#include "agent/store/common/driver.h"

namespace muster::store {
namespace {

/// The numbers of a header, in the order of kPostgresHeader.
using Header = std::array<std::int64_t, kPostgresHeader.size() - 1>;

}  // namespace

void add_chunk(Arguments& arguments, const std::vector<core::Event>& changes) {
  std::string bodies;
  std::string header;
  std::string_view author;
  std::int64_t author_at = 0;
  std::string headers = postgres_array(changes, [&](const core::Event& change) -> std::string_view {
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
  arguments.keep("headers", std::move(headers)).keep("bodies", std::move(bodies));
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
  StoredRow row{kind, header, body(value_at, value_size), body(value_at + value_size, detail_size), owner};
  row.author = body(author_at, author_size);
  row.revision = revision;
  row.time_ms = row_.integer(kTime);
  row.batch = row_.integer(kBatch);
  row.action = action;
  row.last = last != 0;
  return row;
}

}  // namespace muster::store
