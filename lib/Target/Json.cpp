#include "Json.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

using namespace graft;
using llvm::StringRef;

static void appendQuoted(std::string &text, StringRef bytes) {
  auto isPlain = [](char letter) {
    return llvm::isPrint(letter) && letter != '"' && letter != '\\';
  };
  if (llvm::all_of(bytes, isPlain))
    text.append("\"").append(bytes).append("\"");
  else
    llvm::raw_string_ostream(text)
        << llvm::json::Value(llvm::json::isUTF8(bytes) ? bytes.str() : llvm::json::fixUTF8(bytes));
}

/// Strings have their line breaks escaped, so those in `value` all come from `inLines`.
static void appendIndented(std::string &text, StringRef value) {
  for (size_t end = value.find('\n'); end != StringRef::npos; end = value.find('\n')) {
    text.append(value.take_front(end)).append("\n ");
    value = value.drop_front(end + 1);
  }
  text.append(value);
}

Json::Json(double number) { llvm::raw_string_ostream(text) << llvm::json::Value(number); }

Json::Json(StringRef bytes) { appendQuoted(text, bytes); }

Json JsonList::inOneLine() const {
  Json list;
  list.text = "[";
  llvm::ListSeparator comma(",");
  for (const Json &entry : entries)
    list.text.append(StringRef(comma)).append(entry.text);
  list.text += ']';
  return list;
}

Json JsonList::inLines() const {
  Json list;
  list.text = "[";
  llvm::ListSeparator comma(",");
  for (const Json &entry : entries)
    appendIndented(list.text.append(StringRef(comma)).append("\n "), entry.text);
  list.text += entries.empty() ? "]" : "\n]";
  return list;
}

JsonObject::JsonObject(std::initializer_list<Member> members) {
  for (const auto &[key, value] : members)
    add(key, value);
}

void JsonObject::add(StringRef key, Json value) {
  auto isBefore = [&](const Member &member) { return member.first < key; };
  auto *place = llvm::partition_point(members, isBefore);
  if (place != members.end() && place->first == key)
    place->second = std::move(value);
  else
    members.insert(place, {key, std::move(value)});
}

Json JsonObject::inOneLine() const {
  Json object;
  object.text = "{";
  llvm::ListSeparator comma(",");
  for (const auto &[key, value] : members) {
    appendQuoted(object.text.append(StringRef(comma)), key);
    object.text.append(":").append(value.text);
  }
  object.text += '}';
  return object;
}

Json JsonObject::inLines() const {
  Json object;
  object.text = "{";
  llvm::ListSeparator comma(",");
  for (const auto &[key, value] : members) {
    appendQuoted(object.text.append(StringRef(comma)).append("\n "), key);
    appendIndented(object.text.append(": "), value.text);
  }
  object.text += members.empty() ? "}" : "\n}";
  return object;
}
