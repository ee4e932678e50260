#include "Masks.h"

#include "Types.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace graft::lowering {
namespace {

/// An unsigned i32 or i64 that wraps around, on which the hashes of `Random.h` build their ops.
class HashWord {
public:
  /// `scalar` is an index or an i64.
  HashWord(const Scalar &scalar, unsigned bits) : builder(&scalar.getBuilder()) {
    Type type = builder->getIntegerType(bits);
    value = scalar.materialize(*builder, type);
    if (value.getType().isIndex())
      value = arith::IndexCastOp::create(*builder, type, value);
    else if (value.getType() != type)
      value = arith::TruncIOp::create(*builder, type, value);
  }

  operator Scalar() const { return {*builder, value}; }

  /// A constant as wide as this word.
  HashWord constant(uint64_t number) const {
    const APInt bits(value.getType().getIntOrFloatBitWidth(), number);
    return with(arith::ConstantOp::create(*builder, IntegerAttr::get(value.getType(), bits)));
  }

  HashWord operator^(const HashWord &other) const { return apply<arith::XOrIOp>(other); }
  HashWord operator+(const HashWord &other) const { return apply<arith::AddIOp>(other); }
  HashWord operator+(uint64_t number) const { return *this + constant(number); }
  HashWord operator*(uint64_t number) const { return apply<arith::MulIOp>(constant(number)); }
  HashWord operator>>(uint64_t bits) const { return apply<arith::ShRUIOp>(constant(bits)); }

  Scalar isAtLeast(uint64_t number) const {
    return {*builder, arith::CmpIOp::create(*builder, arith::CmpIPredicate::uge, value,
                                            constant(number).value)};
  }

private:
  HashWord with(Value other) const {
    HashWord word = *this;
    word.value = other;
    return word;
  }
  template <typename Op> HashWord apply(const HashWord &other) const {
    return with(Op::create(*builder, value, other.value));
  }

  ImplicitLocOpBuilder *builder;
  Value value;
};

} // namespace

static RankedTensorType getKeyType(Frame &frame, ArrayRef<int64_t> shape) {
  return RankedTensorType::get(shape, frame.getBuilder().getI64Type());
}

/// As the runtime's trainer and packer derive them.
static Value getSequenceKeys(Frame &frame) {
  if (frame.sequenceKeys)
    return frame.sequenceKeys;
  const Input inputs[] = {{frame.getInput("seed", {}, 64), ""},
                          {frame.getInput("step", {}, 32), ""},
                          {frame.getInput("examples", ShapedType::kDynamic, 32), "t"}};
  frame.sequenceKeys = frame.getLoopsOfAll().map(
      getKeyType(frame, ShapedType::kDynamic), "t", inputs, [](const Point &at) -> Scalar {
        const HashWord seed(at[0], 64), step(at[1], 64), example(at[2], 64);
        const HashWord stream = seed.constant(static_cast<uint64_t>(RandomStream::Dropout));
        return deriveKey<HashWord>(seed, stream, step, example);
      });
  return frame.sequenceKeys;
}

Value getMaskKeys(Frame &frame, Value rows, int64_t site, ArrayRef<int64_t> shape, StringRef dims,
                  Formula partOf) {
  const Input inputs[] = {{frame.takeOwnTokens(getSequenceKeys(frame)), "t"},
                          {frame.takeOwnTokens(loweredFormOf(rows)), "t"}};
  return frame.getLoops().map(
      getKeyType(frame, shape), dims, inputs, [&](const Point &at) -> Scalar {
        const HashWord key(at[0], 64), place(at[1], 64), part(partOf(at), 64);
        return deriveKey<HashWord>(key, key.constant(site), place, part);
      });
}

Scalar getMaskFactor(DropoutRate rate, const Scalar &key, const Scalar &index) {
  const HashWord low(key, 32), high(HashWord(key, 64) >> 32, 32);
  const HashWord bits = getDropoutBits(low, high, HashWord(index, 32));
  return select(bits.isAtLeast(rate.threshold), rate.scale, 0);
}

} // namespace graft::lowering
