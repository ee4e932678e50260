#include "OperandReader.h"

#include "graft/Support/NamedDims.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace graft::runtime {

namespace {

unsigned flagOf(ElementType element) {
  switch (element) {
  case ElementType::F32:
    return Form::kF32;
  case ElementType::BF16:
    return Form::kBF16;
  case ElementType::F16:
    return Form::kF16;
  case ElementType::I32:
    return Form::kI32;
  case ElementType::U8:
    return Form::kU8;
  default:
    return Form::kQuantized;
  }
}

bool hasForm(const TensorType &type, const Form &form) {
  return (form.elements & flagOf(type.element)) != 0 &&
         (form.rank < 0 || form.rank == type.rank()) &&
         (form.tokens == Form::Tokens::Either ||
          type.hasTokenDim() == (form.tokens == Form::Tokens::Required));
}

bool isCount(const nlohmann::json &value) {
  return value.is_number_integer() && value.get<int64_t>() >= 0;
}

} // namespace

bool isWellFormed(const TensorType &type) {
  int64_t elements = 1;
  for (int64_t dim = type.hasTokenDim() ? 1 : 0; dim < type.rank(); ++dim) {
    int64_t extent = type.shape[dim];
    if (extent < 1 || extent > kMaxStaticElements / elements)
      return false;
    elements *= extent;
  }
  if (!isQuantized(type.element))
    return type.rank() <= kMaxRank;
  return type.rank() <= kMaxRank && !type.hasTokenDim() && type.block >= 1 &&
         type.block <= kMaxStaticElements && type.nested >= 0 && type.nested <= kMaxStaticElements;
}

OperandReader::OperandReader(const KernelRequest &request) : request(request) {
  require(request.tokenCapacity >= 1 && request.tokenCapacity <= kMaxTokenCapacity,
          "the token capacity must be from 1 to ", kMaxTokenCapacity);
}

Operand OperandReader::checked(const Tensor &tensor, const char *name, const Form &form) const {
  require(tensor.data != nullptr, name, " has no memory");
  if (!isWellFormed(tensor.type) || !hasForm(tensor.type, form))
    refuse(name, " must be ", form.description, ", but is ", tensor.type.str());
  return {tensor, name};
}

Operand OperandReader::optionalInput(const char *name, const Form &form) {
  const size_t index = nextInput++;
  if (index >= request.inputs.size())
    return {{}, name};
  const std::optional<Tensor> &tensor = request.inputs[index];
  return tensor ? inputs.emplace_back(checked(*tensor, name, form)) : Operand{{}, name};
}

Operand OperandReader::input(const char *name, const Form &form) {
  Operand operand = optionalInput(name, form);
  if (!operand)
    refuse("the operand ", name, " is missing");
  return operand;
}

std::vector<Operand> OperandReader::remainingInputs(const char *name, const Form &form) {
  std::vector<Operand> operands = {input(name, form)};
  while (nextInput < request.inputs.size())
    operands.push_back(input(name, form));
  return operands;
}

std::vector<Operand> OperandReader::countedInputs(const char *name, const Form &form) {
  constexpr const char *kCounts = "operand_counts";
  std::vector<Operand> operands;
  if (!has(kCounts)) {
    if (const Operand only = optionalInput(name, form))
      operands.push_back(only);
    return operands;
  }
  const std::vector<int64_t> counts = integers(kCounts);
  require(nextCount < counts.size(), kCounts, " lacks the count of ", name);
  for (int64_t left = counts[nextCount++]; left > 0; --left)
    operands.push_back(input(name, form));
  return operands;
}

Operand OperandReader::output(const char *name, const Form &form) {
  require(outputs.size() < request.outputs.size(), "the output ", name, " is missing");
  return outputs.emplace_back(checked(request.outputs[outputs.size()], name, form));
}

Operand OperandReader::optionalOutput(const char *name, const Form &form) {
  return outputs.size() < request.outputs.size() ? output(name, form) : Operand{{}, name};
}

std::vector<Operand> OperandReader::remainingOutputs(const char *name, const Form &form) {
  std::vector<Operand> operands = {output(name, form)};
  while (outputs.size() < request.outputs.size())
    operands.push_back(output(name, form));
  return operands;
}

void OperandReader::gradientOutputs(
    std::initializer_list<std::pair<const Operand *, Operand *>> candidates, const Form &form) {
  const nlohmann::json *wanted = find("wrt", /*required=*/false);
  if (!wanted)
    return;
  require(wanted->is_array(), "wrt must be a list");
  size_t matched = 0;
  std::string names;
  for (const auto &[operand, gradient] : candidates) {
    names.append(names.empty() ? "" : ", ").append(operand->name);
    if (matched == wanted->size() || (*wanted)[matched] != operand->name)
      continue;
    ++matched;
    *gradient = output("a gradient", form);
    require(operand->data != nullptr, "there is no ", operand->name, " to give the gradient of");
    requireShape(*gradient, operand->shape());
  }
  require(matched == wanted->size(), "wrt must list some of ", names, ", in that order");
}

const nlohmann::json *OperandReader::find(const char *name, bool required) const {
  if (request.attributes && request.attributes->contains(name))
    return &request.attributes->at(name);
  require(!required, "the attribute ", name, " is missing");
  return nullptr;
}

double OperandReader::real(const char *name, Range range) const {
  const nlohmann::json *attribute = find(name, /*required=*/true);
  require(attribute->is_number(), name, " must be a number");
  auto value = attribute->get<double>();
  require(std::isfinite(value), name, " must be finite");
  require(range == Range::Any || value >= 0, name, " must not be negative");
  require(range != Range::Probability || value < 1, name, " must be below 1");
  return value;
}

int64_t OperandReader::integer(const char *name, int64_t least) const {
  const nlohmann::json &attribute = *find(name, /*required=*/true);
  require(isCount(attribute), name, " must be an integer that is not negative");
  require(attribute.get<int64_t>() >= least, name, " must be at least ", least);
  return attribute.get<int64_t>();
}

std::vector<int64_t> OperandReader::integers(const char *name) const {
  const nlohmann::json &list = *find(name, /*required=*/true);
  require(list.is_array() && std::all_of(list.begin(), list.end(), isCount), name,
          " must be a list of integers that are not negative");
  return list.get<std::vector<int64_t>>();
}

std::vector<float> OperandReader::reals(const char *name) const {
  const nlohmann::json &list = *find(name, /*required=*/true);
  auto isFinite = [](const nlohmann::json &value) {
    return value.is_number() && std::abs(value.get<double>()) <= std::numeric_limits<float>::max();
  };
  require(list.is_array() && std::all_of(list.begin(), list.end(), isFinite), name,
          " must be a list of finite numbers");
  return list.get<std::vector<float>>();
}

ScalarFunction OperandReader::function(const char *name) const {
  const nlohmann::json &attribute = *find(name, /*required=*/true);
  require(attribute.is_string(), name, " must be a string");
  static constexpr auto kFunctions = std::to_array<std::pair<std::string_view, ScalarFunction>>({
#define GRAFT_FUNCTION(Symbol, keyword) {keyword, ScalarFunction::Symbol},
#include "Generated/Functions.inc"
#undef GRAFT_FUNCTION
  });
  const auto wanted = attribute.get<std::string>();
  for (const auto &[keyword, function] : kFunctions)
    if (keyword == wanted)
      return function;
  refuse("there is no function '", wanted, "'");
}

bool OperandReader::flag(const char *name) const {
  const nlohmann::json *attribute = find(name, /*required=*/false);
  require(!attribute || attribute->is_boolean(), name, " must be true or false");
  return attribute && attribute->get<bool>();
}

void OperandReader::requireType(const Operand &operand, const TensorType &type) const {
  if (operand && (operand.type.element != type.element || operand.shape() != type.shape))
    refuse(operand.name, " must be ", type.str(), ", but is ", operand.type.str());
}

void OperandReader::requireShape(const Operand &operand, const std::vector<int64_t> &shape) const {
  requireType(operand, {operand.type.element, shape});
}

void OperandReader::requireElement(const Operand &operand, ElementType element) const {
  requireType(operand, {element, operand.shape()});
}

void OperandReader::requireDims(
    std::initializer_list<std::pair<const Operand *, const char *>> operands) const {
  NamedDims dims;
  for (const auto &[operand, letters] : operands)
    if (*operand)
      requireShape(*operand, dims.expect(letters, operand->shape()));
}

void OperandReader::allowInPlace(const Operand &result, std::initializer_list<Operand> sources) {
  if (std::ranges::count(sources, result.data, &Operand::data) ==
      std::ranges::count(inputs, result.data, &Operand::data))
    inPlace.push_back(result.data);
}

int64_t OperandReader::reserve(int64_t bytes) {
  require(bytes < std::numeric_limits<int64_t>::max() / 2 - workspaceBytes,
          "the operands are too large");
  return std::exchange(workspaceBytes, workspaceBytes + roundUp(bytes, kBufferAlignment));
}

void OperandReader::checkOverlaps() const {
  auto overlap = [&](const Operand &first, const Operand &second) {
    auto firstStart = reinterpret_cast<uintptr_t>(first.data);
    auto secondStart = reinterpret_cast<uintptr_t>(second.data);
    return firstStart < secondStart + second.type.bytes(tokenCapacity()) &&
           secondStart < firstStart + first.type.bytes(tokenCapacity());
  };
  for (const Operand &result : outputs) {
    bool mayBeInput = std::find(inPlace.begin(), inPlace.end(), result.data) != inPlace.end();
    for (const Operand &source : inputs) {
      bool isInput = result.data == source.data && result.type == source.type;
      require(!overlap(result, source) || (mayBeInput && isInput), result.name, " overlaps ",
              source.name);
    }
    for (const Operand &other : outputs)
      require(&other == &result || !overlap(result, other), result.name, " overlaps ", other.name);
  }
}

int64_t OperandReader::finishReading() const {
  require(request.inputs.size() <= nextInput, "expected at most ", nextInput, " inputs, but got ",
          request.inputs.size());
  require(request.outputs.size() == outputs.size(), "expected ", outputs.size(),
          " outputs, but got ", request.outputs.size());
  checkOverlaps();
  return workspaceBytes;
}

void requireStorable(const TensorType &type) {
  if (!isWellFormed(type) || type.hasTokenDim() ||
      (!isFloat(type.element) && !isQuantized(type.element)))
    throw InputError("cannot store values in a tensor of type ", type.str());
}

static bool isMicroBatch(const Rows &rows, int64_t tokenCapacity) {
  if (rows.offsets.empty())
    return rows.count() == 0;
  return std::ssize(rows.offsets) == rows.count() + 1 && rows.offsets.front() <= 0 &&
         std::ranges::is_sorted(rows.offsets) && rows.tokens() >= 0 &&
         rows.tokens() <= tokenCapacity;
}

void requireMicroBatch(const Rows &rows, int64_t tokenCapacity) {
  if (!isMicroBatch(rows, tokenCapacity))
    throw InputError("the rows are not a micro-batch of at most ", tokenCapacity, " tokens");
}

} // namespace graft::runtime
