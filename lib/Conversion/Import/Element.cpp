#include "Element.h"

#include "mlir/IR/BuiltinAttributes.h"

#include <cmath>

using namespace mlir;

namespace graft::importing {

int64_t Space::sizeOf(Label label) const {
  // `graft.scores` takes any size for the keys.
  constexpr int64_t kNominalKeys = 1024;
  if (label == kNone)
    return 1;
  if (roles.has(label))
    return label == roles.query ? ShapedType::kDynamic : kNominalKeys;
  if (ShapedType::isDynamic(sizes[label]))
    refuse("has a dynamic dim that is not the sequence's");
  return sizes[label];
}

Element Element::of(Known known, Labels labels) {
  if (llvm::all_equal(known.values))
    return of(known.values.front());
  Element element = {Known{{}, std::move(known.values)}, {}};
  for (auto [size, label] : llvm::zip_equal(known.shape, labels)) {
    if (size == 1)
      continue;
    std::get<Known>(element.content).shape.push_back(size);
    element.labels.push_back(label);
  }
  return element;
}

Element Element::of(Counter counter, Roles roles) {
  const bool usesQuery = counter.query != 0 || counter.id != 0;
  return {counter, {usesQuery ? roles.query : kNone, counter.key != 0 ? roles.key : kNone}};
}

Element Element::of(const Steps &steps, Roles roles) {
  Steps merged = {{}, {steps.values.front()}};
  for (auto [start, value] : llvm::zip_equal(steps.starts, llvm::drop_begin(steps.values))) {
    if (value == merged.values.back())
      continue;
    merged.starts.push_back(start);
    merged.values.push_back(value);
  }
  if (merged.starts.empty())
    return of(merged.values.front());
  return {std::move(merged), {roles.query, roles.key}};
}

Attribute Element::getScalar() const {
  return as<Known>() && labels.empty() ? as<Known>()->values.front() : nullptr;
}

std::optional<double> Element::getNumber() const {
  return getScalar() ? std::optional(numberOf(getScalar())) : std::nullopt;
}

Roles Element::getRoles() const {
  if (as<Known>())
    return {};
  const auto *computed = as<Computed>();
  if (!computed)
    return {labels[0], labels[1]};
  return {hasTokenDim(computed->value.getType()) ? labels.front() : kNone,
          computed->hasKeys ? labels.back() : kNone};
}

Element Element::relabel(ArrayRef<Label> to) const {
  Element result = *this;
  for (Label &label : result.labels)
    if (label >= 0)
      label = to[label];
  return result;
}

double numberOf(Attribute scalar) {
  if (auto real = dyn_cast<FloatAttr>(scalar))
    return real.getValueAsDouble();
  const APInt integer = cast<IntegerAttr>(scalar).getValue();
  return integer.roundToDouble(/*isSigned=*/integer.getBitWidth() > 1);
}

std::optional<Progression> findProgression(const Known &known) {
  constexpr double kLargest = 1 << 30;
  if (known.shape.size() != 1)
    return std::nullopt;
  const double start = numberOf(known.values[0]), step = numberOf(known.values[1]) - start;
  for (double number : {start, step})
    if (std::trunc(number) != number || std::abs(number) > kLargest)
      return std::nullopt;
  for (auto [index, value] : llvm::enumerate(known.values))
    if (numberOf(value) != start + step * static_cast<double>(index))
      return std::nullopt;
  return Progression{static_cast<int64_t>(start), static_cast<int64_t>(step)};
}

} // namespace graft::importing
