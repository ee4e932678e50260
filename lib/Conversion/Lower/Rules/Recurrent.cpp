// The loops are over the token `t`, a convolution's channel `c` and tap `w`, the head `h`, the key
// head `g`, a key's features `k` and a value's `v`. Linear attention is an `scf.for` over the
// tokens, in which `t` has one index. It keeps one state, also for its gradient.

#include "Rules.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace graft::lowering {

/// The element of `input` that the tap `w` of `taps` takes. `at[0]` is the token's position.
static Scalar loadTap(const Point &at, Value input, int64_t taps, int64_t dilation) {
  const Scalar distance = (taps - 1 - at.index('w')) * dilation;
  const Scalar isInside = distance <= at[0];
  const Scalar token = at.index('t');
  return select(isInside, at.load(input, {token - select(isInside, distance, 0), at.index('c')}),
                0);
}

static Value lowerCausalConv(Loops &loops, CausalConvOp op) {
  Value positions = loweredFormOf(op.getRows());
  const int64_t taps = shapeOf(op.getWeight()).back();
  const Scalar tokens = loops.countTokens();
  auto loadAhead = [&](const Point &at) {
    const Scalar distance = (taps - 1 - at.index('w')) * op.getDilation();
    const Scalar wanted = distance + at.index('t');
    const Scalar exists = wanted < tokens;
    const Scalar source = select(exists, wanted, 0);
    const Scalar isInside = both(exists, distance <= at.load(positions, source));
    return select(isInside, at.load(op.getInput(), {source, at.index('c')}), 0);
  };
  Value sums = loops.sum("tc", {{positions, "t"}, {op.getWeight(), "cw"}}, [&](const Point &at) {
    return at[1] *
           (op.getReverse() ? loadAhead(at) : loadTap(at, op.getInput(), taps, op.getDilation()));
  });
  return loops.map(tensorTypeOf(sums).clone(elementTypeOf(op)), "tc",
                   {{sums, "tc"}, {op.getBias(), "c"}},
                   [](const Point &at) { return at[0] + at[1]; });
}

static Value lowerCausalConvGrad(Loops &loops, CausalConvGradOp op) {
  const Input inputs[] = {{loweredFormOf(op.getRows()), "t"}, {op.getGradient(), "tc"}};
  auto type = op.getType().cloneWithEncoding(nullptr);
  return loops.sum(type, "cw", inputs, [&](const Point &at) {
    return at[1] * loadTap(at, op.getInput(), type.getDimSize(1), op.getDilation());
  });
}

namespace {

/// The body of a loop over the tokens.
class TokenStep {
public:
  TokenStep(ImplicitLocOpBuilder &builder, const Scalar &token, const Scalar &tokens)
      : loops(builder, tokens), token(token) {}

  Value take(Value tensor) {
    Shape shape(shapeOf(tensor));
    shape.front() = 1;
    return loops.crop(tensor, shape, token);
  }
  Value put(Value part, Value whole) { return loops.place(part, whole, token); }

  Loops loops;

private:
  Scalar token;
};

/// One op's inputs, with a query and a key for each head.
class Recurrence {
public:
  template <typename Op>
  Recurrence(Frame &frame, Op op)
      : builder(frame.getBuilder()), loops(frame.getLoops()), value(op.getValue()),
        beta(op.getBeta()), positions(loweredFormOf(op.getRows())), delta(op.getDelta()),
        group(op.getGroup().value_or(shapeOf(value)[1] / shapeOf(op.getKey())[1])),
        missing(op.getFirstHead().value_or(0) % group), query(spread(op.getQuery())),
        key(spread(op.getKey())),
        kept(loops.map("th", {{op.getDecay(), "th"}, {positions, "t"}},
                       [](const Point &at) { return select(isEqual(at[1], 0), 0, at[0].exp()); })) {
  }

  Value findResults();
  /// In the order of the op's operands.
  SmallVector<Value> findGradients(Value gradient, Value keyHeads);

private:
  using Body = function_ref<SmallVector<Value>(TokenStep &, ValueRange)>;

  /// The state once it has decayed, what the token corrects in it, and the state after that.
  struct Update {
    Value decayed, error, state;
  };

  Value zerosLike(Value tensor) {
    return loops.fill(RankedTensorType::get(shapeOf(tensor), builder.getF32Type()), 0);
  }
  Value zeroState() {
    const int64_t shape[] = {1, shapeOf(key)[1], shapeOf(key)[2], shapeOf(value)[2]};
    return loops.fill(RankedTensorType::get(shape, builder.getF32Type()), 0);
  }
  Scalar keyHeadOf(const Point &at) const { return (at.index('h') + missing) / group; }
  Value spread(Value shared);
  Value collect(Value perHead, Value like);
  ValueRange forEachToken(bool backwards, ValueRange initial, Body body);
  Value decay(TokenStep &step, Value state);
  Value scaleByBeta(TokenStep &step, Value vectors);
  Update update(TokenStep &step, Value state);

  ImplicitLocOpBuilder &builder;
  Loops &loops;
  Value value, beta, positions;
  bool delta;
  int64_t group;
  /// The first group's heads that earlier ranks have.
  int64_t missing;
  Value query, key;
  /// The share of the state that reaches each token.
  Value kept;
};

} // namespace

Value Recurrence::spread(Value shared) {
  const int64_t shape[] = {ShapedType::kDynamic, shapeOf(value)[1], shapeOf(shared)[2]};
  return loops.map(RankedTensorType::get(shape, builder.getF32Type()), "thk", {},
                   [&](const Point &at) {
                     const Scalar token = at.index('t'), keyHead = keyHeadOf(at);
                     return at.load(shared, {token, keyHead, at.index('k')});
                   });
}

Value Recurrence::collect(Value perHead, Value like) {
  return loops.sum(RankedTensorType::get(shapeOf(like), builder.getF32Type()), "tgk",
                   Input{perHead, "thk"}, [&](const Point &at) {
                     const Scalar keyHead = keyHeadOf(at);
                     return select(isEqual(keyHead, at.index('g')), at[0], 0);
                   });
}

ValueRange Recurrence::forEachToken(bool backwards, ValueRange initial, Body body) {
  const Scalar tokens = loops.countTokens();
  const auto bounds = llvm::map_to_vector(ArrayRef<Scalar>{0, tokens, 1}, [&](const Scalar &bound) {
    return bound.materialize(builder, builder.getIndexType());
  });
  auto buildBody = [&](OpBuilder &nested, Location location, Value count, ValueRange carried) {
    ImplicitLocOpBuilder inner(location, nested);
    const Scalar done(inner, count), all(inner, bounds[1]);
    TokenStep step(inner, backwards ? all - done - 1 : done, all);
    SmallVector<Value> next = body(step, carried);
    // Bufferization wants each in the place of the one that it follows.
    for (auto [fresh, old] : llvm::zip(next, carried))
      if (!hasTokenDim(fresh.getType()))
        fresh = linalg::CopyOp::create(inner, fresh, old).getResult(0);
    scf::YieldOp::create(inner, next);
  };
  return scf::ForOp::create(builder, bounds[0], bounds[1], bounds[2], initial, buildBody)
      .getResults();
}

/// A choice, since 0 times a NaN of the neighbouring sequence would not be 0.
Value Recurrence::decay(TokenStep &step, Value state) {
  const Input inputs[] = {{state, "thkv"}, {step.take(kept), "th"}};
  return step.loops.map("thkv", inputs, [](const Point &at) {
    const Scalar isGone = isEqual(at[1], 0);
    return select(isGone, 0, at[0] * at[1]);
  });
}

Value Recurrence::scaleByBeta(TokenStep &step, Value vectors) {
  return step.loops.map("thv", {{vectors, "thv"}, {step.take(beta), "th"}},
                        [](const Point &at) { return at[0] * at[1]; });
}

/// state + sign * key · vectorᵀ
static Value addOuter(TokenStep &step, Value state, double sign, Value key, Value vector) {
  return step.loops.map("thkv", {{state, "thkv"}, {key, "thk"}, {vector, "thv"}},
                        [&](const Point &at) { return at[0] + at[1] * at[2] * sign; });
}

Recurrence::Update Recurrence::update(TokenStep &step, Value state) {
  Value decayed = decay(step, state), own = step.take(key), error = step.take(value);
  if (delta) {
    Value recalled = step.loops.product("thv", {decayed, "thkv"}, {own, "thk"});
    error = step.loops.map("thv", {{error, "thv"}, {recalled, "thv"}},
                           [](const Point &at) { return at[0] - at[1]; });
  }
  return {decayed, error, addOuter(step, decayed, 1, own, scaleByBeta(step, error))};
}

Value Recurrence::findResults() {
  return forEachToken(false, {zeroState(), zerosLike(value)}, [&](TokenStep &step, ValueRange so) {
    Value state = update(step, so[0]).state;
    Value result = step.loops.product("thv", {state, "thkv"}, {step.take(query), "thk"});
    return SmallVector<Value>{state, step.put(result, so[1])};
  })[1];
}

/// Three sweeps: the errors, then the state's gradient, and then what needs both the state and the
/// values' gradient. From one token to the next, the decay's gradient loses the terms that the
/// token reads, and gains those that it writes.
SmallVector<Value> Recurrence::findGradients(Value gradient, Value keyHeads) {
  Value errors =
      forEachToken(false, {zeroState(), zerosLike(value)}, [&](TokenStep &step, ValueRange so) {
        const Update next = update(step, so[0]);
        return SmallVector<Value>{next.state, step.put(next.error, so[1])};
      })[1];

  ValueRange back = forEachToken(
      true, {zeroState(), zerosLike(value), zerosLike(beta), zerosLike(key)},
      [&](TokenStep &step, ValueRange so) {
        Value own = step.take(key), error = step.take(errors);
        Value ofState = addOuter(step, so[0], 1, step.take(query), step.take(gradient));
        Value slope = step.loops.product("thv", {ofState, "thkv"}, {own, "thk"});
        Value ofValue = scaleByBeta(step, slope);
        Value ofBeta = step.loops.product("th", {slope, "thv"}, {error, "thv"});
        Value ofKey =
            step.loops.product("thk", {ofState, "thkv"}, {scaleByBeta(step, error), "thv"});
        if (delta)
          ofState = addOuter(step, ofState, -1, own, ofValue);
        return SmallVector<Value>{decay(step, ofState), step.put(ofValue, so[1]),
                                  step.put(ofBeta, so[2]), step.put(ofKey, so[3])};
      });

  Value noTerms = loops.fill(RankedTensorType::get({1, shapeOf(beta)[1]}, builder.getF32Type()), 0);
  ValueRange forth = forEachToken(
      false, {zeroState(), noTerms, zerosLike(key), zerosLike(key), zerosLike(beta)},
      [&](TokenStep &step, ValueRange so) {
        const Update next = update(step, so[0]);
        Value ofQuery =
            step.loops.product("thk", {next.state, "thkv"}, {step.take(gradient), "thv"});
        const Input written = {step.take(back[3]), "thk"};
        Input recalled = {nullptr, "thk"};
        if (delta)
          recalled.tensor =
              step.loops.product("thk", {next.decayed, "thkv"}, {step.take(back[1]), "thv"});
        Value ofKey = step.loops.map("thk", {written, recalled},
                                     [](const Point &at) { return at[0] - at[1]; });
        Value ofDecay =
            step.loops.map("th", {{so[1], "th"}, {step.take(positions), "t"}},
                           [](const Point &at) { return select(isEqual(at[1], 0), 0, at[0]); });
        const Input factors[] = {{step.take(key), "thk"},
                                 written,
                                 recalled,
                                 {step.take(query), "thk"},
                                 {ofQuery, "thk"}};
        Value change = step.loops.sum("th", factors, [](const Point &at) {
          const Scalar gained = at[0] * (at[1] + at[2]);
          return gained - at[3] * at[4];
        });
        Value terms = step.loops.map("th", {{ofDecay, "th"}, {change, "th"}},
                                     [](const Point &at) { return at[0] + at[1]; });
        return SmallVector<Value>{next.state, terms, step.put(ofQuery, so[2]),
                                  step.put(ofKey, so[3]), step.put(ofDecay, so[4])};
      });
  return {collect(forth[2], keyHeads), collect(forth[3], keyHeads), back[1], forth[4], back[2]};
}

static Value lowerLinearAttention(Frame &frame, LinearAttentionOp op) {
  return frame.getLoops().convert(Recurrence(frame, op).findResults(), elementTypeOf(op));
}

static Results lowerLinearAttentionGrad(Frame &frame, LinearAttentionGradOp op) {
  const SmallVector<Value> all = Recurrence(frame, op).findGradients(op.getGradient(), op.getKey());
  const auto names = op.getWrt().getAsValueRange<StringAttr>();
  Results results;
  for (auto [candidate, gradient] : llvm::zip(op.getGradientCandidates(), all))
    if (llvm::is_contained(names, candidate.name))
      results.push_back(
          frame.getLoops().convert(gradient, elementTypeOf(op->getResult(results.size()))));
  return results;
}

void addRecurrentRules(Rules &rules) {
  rules.add(lowerCausalConv);
  rules.add(lowerCausalConvGrad);
  rules.add(lowerLinearAttention);
  rules.add(lowerLinearAttentionGrad);
}

} // namespace graft::lowering
