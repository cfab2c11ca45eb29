// MUSTER_FIELDS, with which a struct lists the members that travel in MessagePack, in the order in which they travel.
//
//   MUSTER_FIELDS(key, binary(value), named("if", conditions), flat(at));
//
//   member                        travels under its own name
//   binary(member)                is a string of any bytes, and travels as `bin` and not as `str`
//   named("name", member)         travels under another name
//   named_binary("name", member)  is both
//   flat(member)                  is a struct whose fields travel as if they were this one's
//   essential(member)             changes what its request means, so an agent that does not know it must refuse the
//                                 request. It travels only if it is not zero, and then makes the request strict.
//
// The macro defines a static `fields(self, field)`, which calls `field("key", self.key)` and so on for each member.
#pragma once

#include <string_view>

namespace muster::base {

/// Marks a string field that holds any bytes.
template <class Text>
struct Binary {
  Text& bytes;
};

template <class Text>
Binary<Text> binary(Text& bytes) {
  return {bytes};
}

/// Marks a field that no agent may ignore.
template <class T>
struct Essential {
  T& value;
};

template <class T>
Essential<T> essential(T& value) {
  return {value};
}

}  // namespace muster::base

#define MUSTER_FIELDS(...)                                                         \
  [[maybe_unused]] static constexpr bool kHasFields = true;                        \
  static void fields([[maybe_unused]] auto& self, [[maybe_unused]] auto&& field) { \
    __VA_OPT__(MUSTER_SCAN_40(MUSTER_EACH(__VA_ARGS__)))                           \
  }

// Code that is compiled for size would otherwise call strlen on each name, for each field of each message.
#define MUSTER_NAME(literal) std::string_view(literal, sizeof(literal) - 1)

// A form expands to a comma and its call, which thereby becomes the second argument. A plain member matches no form, so
// the plain call stays second.
#define MUSTER_FIELD(item) MUSTER_SECOND(MUSTER_FORM_##item, field(MUSTER_NAME(#item), self.item));
#define MUSTER_FORM_binary(member) MUSTER_FORM_named_binary(#member, member)
#define MUSTER_FORM_essential(member) , field(MUSTER_NAME(#member), ::muster::base::essential(self.member))
#define MUSTER_FORM_named(name, member) , field(MUSTER_NAME(name), self.member)
#define MUSTER_FORM_named_binary(name, member) , field(MUSTER_NAME(name), ::muster::base::binary(self.member))
#define MUSTER_FORM_flat(member) , self.member.fields(self.member, field)
#define MUSTER_SECOND(...) MUSTER_SECOND_OF(__VA_ARGS__)
#define MUSTER_SECOND_OF(first, second, ...) second

// A macro cannot call itself, so MUSTER_EACH leaves its next step to the preprocessor's next scan. A list that outgrows
// the scans does not compile.
#define MUSTER_EACH(item, ...) MUSTER_FIELD(item) __VA_OPT__(MUSTER_EACH_AGAIN MUSTER_PARENTHESES(__VA_ARGS__))
#define MUSTER_EACH_AGAIN() MUSTER_EACH
#define MUSTER_PARENTHESES ()
#define MUSTER_SCAN_40(...) MUSTER_SCAN_13(MUSTER_SCAN_13(MUSTER_SCAN_13(__VA_ARGS__)))
#define MUSTER_SCAN_13(...) MUSTER_SCAN_4(MUSTER_SCAN_4(MUSTER_SCAN_4(__VA_ARGS__)))
#define MUSTER_SCAN_4(...) MUSTER_SCAN(MUSTER_SCAN(MUSTER_SCAN(__VA_ARGS__)))
#define MUSTER_SCAN(...) __VA_ARGS__
