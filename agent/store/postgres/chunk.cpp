#include "agent/store/postgres/chunk.h"

namespace muster::store {

void add_chunk(PostgresParameters& parameters, const std::vector<core::Event>& changes) {
  using Span = std::tuple<std::uint32_t, std::uint32_t>;
  std::vector<std::string_view> bodies;
  bodies.reserve(3 * changes.size());
  std::uint32_t place = 0;
  const auto add_body = [&](std::string_view bytes) {
    const auto size = static_cast<std::uint32_t>(bodies.emplace_back(bytes).size());
    return Span(std::exchange(place, place + size), size);
  };

  std::string_view last_author;
  Span author;
  parameters.array(changes, [&](const core::Event& change) {
    const core::Record& record = change.record;
    const Span value = add_body(record.value());
    const std::uint32_t detail_size = std::get<1>(add_body(record.detail()));
    if (record.author()->json != last_author) author = add_body(last_author = record.author()->json);
    return std::tuple(change.action, change.last, record.owner(), value, detail_size, author, record.kind(),
                      record.key());
  });
  parameters.joined(bodies);
}

void add_dependencies(PostgresParameters& parameters, const std::vector<core::Dependency>& dependencies) {
  using core::Dependency;
  using enum Dependency::On;
  const auto on = [&](Dependency::On what) {
    return dependencies | std::views::filter([what](const Dependency& dependency) { return dependency.on == what; });
  };
  const auto name = [](const Dependency& read) { return std::tuple(read.kind, std::string_view(read.key)); };
  parameters.array(on(kExistence), name).array(on(kRecord), name).array(on(kPrefix), name);
  parameters.array(on(kOwner), [](const Dependency& read) { return std::tuple(read.owner); });
}

StoredRow PostgresChunk::event(core::Revision revision) const {
  std::string_view head = heads_.bytes(revision - first());
  const auto number = [&](std::size_t size) { return postgres_integer(take_bytes(head, size)); };
  const auto bodies_from = [&](std::size_t place) {
    std::string_view bodies = row_.bytes(6);
    take_bytes(bodies, place);
    return bodies;
  };

  StoredRow row{.revision = revision, .time_ms = row_.integer(4), .batch = row_.integer(3)};
  row.action = number(1);
  row.last = number(1) != 0;
  row.owner = number(8);
  std::string_view body = bodies_from(number(4));
  row.value = take_bytes(body, number(4));
  row.detail = take_bytes(body, number(4));
  body = bodies_from(number(4));
  row.author = take_bytes(body, number(4));
  row.kind = number(1);
  row.key = head;
  return row;
}

}  // namespace muster::store
