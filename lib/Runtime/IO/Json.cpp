#include "Json.h"

#include "ErrorPlace.h"
#include "File.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace graft::runtime {
namespace {

using nlohmann::json;

constexpr size_t kMaxDepth = 32;
constexpr size_t kMaxQuotedChars = 200;
constexpr int64_t kMaxDocumentBytes = int64_t{1} << 30;
/// A parsed value takes up to 128 bytes, however short its text. A program for 405B parameters on
/// 512 ranks has about 9 million.
constexpr int64_t kMaxValues = 50'000'000;

std::string shortened(std::string_view text) {
  return std::string(text.substr(0, kMaxQuotedChars)) +
         (text.size() > kMaxQuotedChars ? "..." : "");
}

/// Before any memory is spent on them. Each value but the root follows one of these signs.
void checkValueCount(std::string_view text) {
  const auto opensValue = [](char sign) { return sign == ',' || sign == '[' || sign == '{'; };
  if (std::ssize(text) > kMaxValues && std::ranges::count_if(text, opensValue) > kMaxValues)
    throw InputError("JSON has more than ", kMaxValues, " values");
}

/// The library's own parser takes repeated keys, and with a callback is quadratic in a list's
/// length.
class TreeBuilder final : public json::json_sax_t {
public:
  explicit TreeBuilder(json &root) : next(&root) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool flag) override { return add(flag); }
  bool number_integer(number_integer_t number) override { return add(number); }
  bool number_unsigned(number_unsigned_t number) override { return add(number); }
  bool number_float(number_float_t number, const string_t &) override { return add(number); }
  bool string(string_t &text) override { return add(text); }
  bool binary(binary_t &bytes) override { return add(bytes); }
  bool start_object(size_t) override { return enter(json::value_t::object); }
  bool end_object() override { return leave(); }
  bool start_array(size_t) override { return enter(json::value_t::array); }
  bool end_array() override { return leave(); }

  bool key(string_t &name) override {
    const auto [member, isNew] = open.back()->get_ref<json::object_t &>().try_emplace(name);
    if (!isNew)
      throw InputError("the key '", shortened(name), "' appears twice");
    next = &member->second;
    return true;
  }

  bool parse_error(size_t, const std::string &, const json::exception &error) override {
    const std::string_view message = error.what();
    const size_t afterErrorId = message.find(' ') + 1;
    throw InputError("invalid JSON: ", shortened(message.substr(afterErrorId)));
  }

private:
  bool add(json value) {
    if (!open.empty() && open.back()->is_array())
      next = &open.back()->get_ref<json::array_t &>().emplace_back();
    *next = std::move(value);
    return true;
  }

  bool enter(json::value_t kind) {
    if (open.size() == kMaxDepth)
      throw InputError("JSON is nested more than ", kMaxDepth, " deep");
    add(kind);
    open.push_back(next);
    return true;
  }

  bool leave() {
    open.pop_back();
    return true;
  }

  /// The objects and lists that have not ended, the innermost last.
  std::vector<json *> open;
  /// Where the latest value went, or after a key where the next one goes.
  json *next;
};

/// Such as `.buffers[3].offset`. Nothing if `target` is not within `from`.
std::optional<std::string> findPath(const json &from, const json *target) {
  if (&from == target)
    return "";
  if (!from.is_structured())
    return std::nullopt;
  for (const auto &item : from.items())
    if (const std::optional<std::string> rest = findPath(item.value(), target))
      return from.is_array() ? std::string("[").append(item.key()).append("]").append(*rest)
                             : std::string(".").append(shortened(item.key())).append(*rest);
  return std::nullopt;
}

} // namespace

struct JsonValue::Document {
  explicit Document(std::string name) : name(std::move(name)) {}

  std::string name;
  json root;
};

JsonValue JsonValue::parse(std::string_view text, const std::string &documentName) {
  try {
    // The library would take it for the end of the text.
    if (const size_t position = text.find('\0'); position != std::string_view::npos)
      throw InputError("invalid JSON: byte ", position, " is zero");
    checkValueCount(text);
    const auto document = std::make_shared<Document>(documentName);
    TreeBuilder builder(document->root);
    json::sax_parse(text, &builder);
    return {document, document->root};
  } catch (...) {
    rethrowAt(documentName);
  }
}

JsonValue JsonValue::parseFile(const std::string &path) {
  const InputFile file(path);
  if (file.size() > kMaxDocumentBytes)
    throw InputError(path, ": ", file.size(), " bytes is too large for a JSON file");
  return parse(file.readText(0, file.size()), path);
}

JsonValue JsonValue::at(std::string_view key) const {
  if (std::optional<JsonValue> found = find(key))
    return *found;
  fail("'", key, "' is missing");
}

std::optional<JsonValue> JsonValue::find(std::string_view key) const {
  const auto found = object().find(std::string(key));
  if (found == value->end() || found->is_null())
    return std::nullopt;
  return JsonValue(document, *found);
}

std::vector<std::pair<std::string, JsonValue>> JsonValue::members() const {
  std::vector<std::pair<std::string, JsonValue>> result;
  for (const auto &item : object().items())
    result.emplace_back(item.key(), JsonValue(document, item.value()));
  return result;
}

void JsonValue::allowOnlyKeys(const std::vector<std::string_view> &keys) const {
  for (const auto &[key, member] : object().get_ref<const json::object_t &>())
    if (std::ranges::find(keys, key) == keys.end())
      fail("unknown key '", shortened(key), "'");
}

size_t JsonValue::size() const {
  if (!value->is_array())
    failExpecting("a list");
  return value->size();
}

std::vector<JsonValue> JsonValue::items() const {
  std::vector<JsonValue> result;
  result.reserve(size());
  for (const json &child : *value)
    result.push_back({document, child});
  return result;
}

bool JsonValue::isNull() const { return value->is_null(); }

bool JsonValue::isString() const { return value->is_string(); }

bool JsonValue::asBool() const {
  if (!value->is_boolean())
    failExpecting("true or false");
  return value->get<bool>();
}

int64_t JsonValue::asInteger(int64_t min, int64_t max) const {
  const bool fits = value->is_number_unsigned() ? std::in_range<int64_t>(value->get<uint64_t>())
                                                : value->is_number_integer();
  if (!fits || value->get<int64_t>() < min || value->get<int64_t>() > max)
    failExpecting("an integer from " + std::to_string(min) + " to " + std::to_string(max));
  return value->get<int64_t>();
}

double JsonValue::asNumber(double min, double max) const {
  if (!value->is_number() || value->get<double>() < min || value->get<double>() > max) {
    std::ostringstream expected;
    expected << "a number from " << min << " to " << max;
    failExpecting(expected.str());
  }
  return value->get<double>();
}

std::string JsonValue::asString() const {
  if (!value->is_string())
    failExpecting("a string");
  std::string text = value->get<std::string>();
  // It would cut a path or a message short.
  if (text.find('\0') != std::string::npos)
    failExpecting("a string without a zero character");
  return text;
}

std::shared_ptr<const json> JsonValue::copyObject() const {
  return std::make_shared<const json>(object());
}

const json &JsonValue::object() const {
  if (!value->is_object())
    failExpecting("an object");
  return *value;
}

std::string JsonValue::findPlace() const {
  const std::string path = findPath(document->root, value).value_or("");
  return document->name + (path.starts_with('.') ? ": " + path.substr(1) : path);
}

void JsonValue::failExpecting(const std::string &expected) const {
  fail("expected ", expected, ", found ", shortened(value->dump()));
}

} // namespace graft::runtime
