// Checked reading of JSON that a user may have written.

#ifndef GRAFT_LIB_RUNTIME_IO_JSON_H
#define GRAFT_LIB_RUNTIME_IO_JSON_H

#include "graft/Runtime/Error.h"

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace graft::runtime {

/// A value that knows its place in its document, such as `program.json: buffers[3].offset`. Every
/// accessor throws an `InputError` that starts with that place.
class JsonValue {
public:
  /// Also refuses repeated keys, and nesting deep enough to overflow the stack of a later copy.
  static JsonValue parse(std::string_view text, const std::string &documentName);
  static JsonValue parseFile(const std::string &path);

  JsonValue at(std::string_view key) const;
  /// A null member counts as absent.
  std::optional<JsonValue> find(std::string_view key) const;
  std::vector<std::pair<std::string, JsonValue>> members() const;
  void allowOnlyKeys(const std::vector<std::string_view> &keys) const;
  std::vector<JsonValue> items() const;
  /// Of a list. Unlike `items`, it costs nothing however long that is.
  size_t size() const;

  bool isNull() const;
  bool isString() const;
  bool asBool() const;
  int64_t asInteger(int64_t min, int64_t max = std::numeric_limits<int64_t>::max()) const;
  double asNumber(double min, double max) const;
  std::string asString() const;
  /// A copy that does not keep the document alive.
  std::shared_ptr<const nlohmann::json> copyObject() const;

  /// The choice that this string names.
  template <typename T>
  T asChoice(const std::vector<std::pair<std::string_view, T>> &choices) const {
    const std::string text = asString();
    std::string names;
    for (const auto &[name, choice] : choices) {
      if (name == text)
        return choice;
      names.append(names.empty() ? "" : ", ").append(name);
    }
    failExpecting("one of " + names);
  }

  template <typename... Parts> [[noreturn]] void fail(const Parts &...parts) const {
    throw InputError(findPlace(), ": ", parts...);
  }

private:
  struct Document;

  JsonValue(std::shared_ptr<const Document> document, const nlohmann::json &value)
      : document(std::move(document)), value(&value) {}

  const nlohmann::json &object() const;
  /// Searches the document, so that only an error pays for its place.
  std::string findPlace() const;
  [[noreturn]] void failExpecting(const std::string &expected) const;

  std::shared_ptr<const Document> document;
  const nlohmann::json *value;
};

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_IO_JSON_H
