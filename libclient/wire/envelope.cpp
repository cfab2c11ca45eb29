#include "libclient/wire/envelope.h"

namespace muster::wire {

std::optional<Envelope> open_envelope(const base::Value& message) {
  using Kind = Envelope::Kind;
  using Type = base::Value::Type;
  if (message.type != Type::kArray || message.size < 3) return std::nullopt;
  const base::Value* part = message.first();
  if (part->type != Type::kInteger || part->integer < 0 || part->integer > 2) return std::nullopt;

  Envelope envelope{.kind = static_cast<Kind>(part->integer)};
  if (message.size != (envelope.kind == Kind::kNotification ? 3U : 4U)) return std::nullopt;
  part = part->next();
  if (envelope.kind != Kind::kNotification) {
    if (part->type != Type::kInteger || !std::in_range<RequestId>(part->integer)) return std::nullopt;
    envelope.id = static_cast<RequestId>(part->integer);
    part = part->next();
  }
  envelope.body = part->next();
  if (envelope.kind == Kind::kReply) {
    if (part->type != Type::kNil) envelope.error = part;
    return envelope;
  }

  if (part->type != Type::kBytes) return std::nullopt;
  envelope.method = part->text();
  envelope.strict = envelope.method.ends_with(kStrictMark);
  if (envelope.strict) envelope.method.remove_suffix(1);
  static constexpr base::Value kNoParameters{};
  if (envelope.body->type == Type::kArray) {
    envelope.body = envelope.body->size == 0 ? &kNoParameters : envelope.body->first();
  }
  return envelope;
}

}  // namespace muster::wire
