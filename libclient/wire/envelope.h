// The three frames of MessagePack-RPC.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "libclient/wire/codec.h"
#include "libclient/wire/error.h"

namespace muster::wire {

using RequestId = std::uint32_t;

/// A frame taken apart. It points into the parsed value.
struct Envelope {
  enum class Kind { kRequest, kReply, kNotification };

  Kind kind = Kind::kRequest;
  RequestId id = 0;
  std::string_view method;
  const Value* error = nullptr;  ///< Only in a reply that failed.
  const Value* body = nullptr;   ///< The map of parameters, or the result.
};

/// Gives nothing if `message` is not a MessagePack-RPC frame.
std::optional<Envelope> open_envelope(const Value& message);

// Each of these writes a frame up to its body, which must follow.
void begin_request(Writer& out, RequestId id, std::string_view method);
void begin_reply(Writer& out, RequestId id);
void begin_notification(Writer& out, std::string_view method);

void write_error(std::string& out, RequestId id, const Error& error);

template <class Request>
void write_request(std::string& out, RequestId id, const Request& request) {
  Writer writer(out);
  begin_request(writer, id, Request::kMethod);
  encode(writer, request);
}

template <class Reply>
void write_reply(std::string& out, RequestId id, const Reply& reply) {
  Writer writer(out);
  begin_reply(writer, id);
  encode(writer, reply);
}

template <class Notification>
void write_notification(std::string& out, const Notification& notification) {
  Writer writer(out);
  begin_notification(writer, Notification::kMethod);
  encode(writer, notification);
}

template <class Message>
Result<Message> read(const Value& body) {
  Message message;
  Mismatch mismatch;
  if (!decode(body, message, mismatch)) return Error{Code::kInvalid, mismatch.describe()};
  return message;
}

}  // namespace muster::wire
