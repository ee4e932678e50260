#include "Gemm.h"

#include <oneapi/dnnl/dnnl.hpp>

#include <algorithm>
#include <map>

namespace graft::runtime::cpu {
namespace {

// With another runtime, oneDNN would ignore the thread count, and might return before it is done.
#if DNNL_CPU_RUNTIME != DNNL_RUNTIME_OMP
#error "Graft needs a oneDNN that was built for OpenMP"
#endif

/// Up to here every padded token count has a plan of its own. Above it only the doublings do.
constexpr int64_t kDensePlanTokens = 512;
constexpr int64_t kLongestPlanTokens = 2048;

dnnl::memory::desc describeMatrix(int64_t rows, int64_t columns, ElementType element,
                                  int64_t stride, bool transposed) {
  auto type =
      element == ElementType::BF16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
  return {{rows, columns},
          type,
          transposed ? dnnl::memory::dims{1, stride} : dnnl::memory::dims{stride, 1}};
}

dnnl::matmul::primitive_desc describeMatmul(const GemmShape &shape, const dnnl::engine &engine) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  if (shape.accumulates) {
    dnnl::post_ops addition;
    addition.append_sum();
    attributes.set_post_ops(addition);
  }
  auto lhs = describeMatrix(shape.rows, shape.depth, shape.factorType, shape.lhsStride,
                            shape.lhsTransposed);
  auto rhs = describeMatrix(shape.depth, shape.columns, shape.factorType, shape.rhsStride,
                            shape.rhsTransposed);
  auto result = describeMatrix(shape.rows, shape.columns, shape.resultType, shape.resultStride,
                               /*transposed=*/false);
#if DNNL_VERSION_MAJOR >= 3
  return {engine, lhs, rhs, result, attributes};
#else
  return {dnnl::matmul::desc(lhs, rhs, result), attributes, engine};
#endif
}

} // namespace

bool hasBFloat16Matmuls() {
  // An instruction set has the bits of all those that it includes.
  auto wanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
}

ElementType factorTypeFor(ElementType type) {
  return type == ElementType::BF16 && hasBFloat16Matmuls() ? type : ElementType::F32;
}

class GemmPlan {
public:
  GemmPlan(const GemmShape &shape, const dnnl::engine &engine, dnnl::stream stream)
      : stream(std::move(stream)) {
    dnnl::matmul::primitive_desc description = describeMatmul(shape, engine);
    primitive = dnnl::matmul(description);
    scratchBytes = static_cast<int64_t>(description.scratchpad_desc().get_size());
    hasOwnCode = std::string_view(description.impl_info_str()).starts_with("brg");
    auto unbound = [&](const dnnl::memory::desc &layout) {
      return dnnl::memory(layout, engine, DNNL_MEMORY_NONE);
    };
    arguments = {unbound(description.src_desc()), unbound(description.weights_desc()),
                 unbound(description.dst_desc()), unbound(description.scratchpad_desc())};
  }

  void run(const std::array<std::byte *, 4> &pointers) const {
    // The C interface takes the arguments without building a map of them.
    std::array<dnnl_exec_arg_t, 4> bound = {{{DNNL_ARG_SRC, nullptr},
                                             {DNNL_ARG_WEIGHTS, nullptr},
                                             {DNNL_ARG_DST, nullptr},
                                             {DNNL_ARG_SCRATCHPAD, nullptr}}};
    for (size_t index = 0; index < bound.size(); ++index) {
      arguments[index].set_data_handle(pointers[index]);
      bound[index].memory = arguments[index].get();
    }
    dnnl_status_t status =
        dnnl_primitive_execute(primitive.get(), stream.get(), bound.size(), bound.data());
    if (status != dnnl_success)
      throw Error("a matmul failed with oneDNN's status ", status);
  }

  int64_t scratchBytes;
  bool hasOwnCode;

private:
  dnnl::stream stream;
  dnnl::primitive primitive;
  std::array<dnnl::memory, 4> arguments;
};

struct PlanCache::State {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
  std::map<GemmShape, GemmPlan> plans;
};

PlanCache::PlanCache() : state(std::make_unique<State>()) {}
PlanCache::~PlanCache() = default;

int64_t PlanCache::allowForLibrary(int threads) const {
  constexpr int64_t kOwnCodeBytes = int64_t{128} << 10;
  constexpr int64_t kGeneralPlanBytes = int64_t{8} << 10;
  // The general matmul has one set of kernels, and packs its factors for each thread.
  constexpr int64_t kGeneralCodeBytes = int64_t{6} << 20;
  constexpr int64_t kPackingBytes = int64_t{3} << 20;
  const int64_t general = std::ranges::count_if(
      state->plans, [](const auto &entry) { return !entry.second.hasOwnCode; });
  return (std::ssize(state->plans) - general) * kOwnCodeBytes + general * kGeneralPlanBytes +
         (general > 0 ? kGeneralCodeBytes + threads * kPackingBytes : 0);
}

const GemmPlan &PlanCache::get(const GemmShape &shape) {
  try {
    return state->plans.try_emplace(shape, shape, state->engine, state->stream).first->second;
  } catch (const dnnl::error &error) {
    throw InputError("oneDNN cannot multiply ", shape.rows, "x", shape.depth, " by ", shape.depth,
                     "x", shape.columns, ": ", error.what());
  }
}

Gemm::Gemm(PlanCache &plans, const GemmShape &shape, int64_t maxTokens) : shape(shape) {
  int64_t limit = std::min(roundUp(maxTokens, kTokenAlignment), kLongestPlanTokens);
  for (int64_t tokens = kTokenAlignment; tokens <= limit;
       tokens += tokens < kDensePlanTokens ? kTokenAlignment : tokens) {
    GemmShape fixed = shape;
    (shape.rows == kTokenDim ? fixed.rows : fixed.depth) = tokens;
    pieces.insert(pieces.begin(), {tokens, &plans.get(fixed)});
  }
}

int64_t Gemm::scratchBytes() const {
  int64_t bytes = 0;
  for (const Piece &piece : pieces)
    bytes = std::max(bytes, piece.plan->scratchBytes);
  return bytes;
}

void Gemm::run(int64_t tokens, Elements lhs, Elements rhs, Elements result,
               std::byte *scratch) const {
  int64_t left = roundUp(tokens, kTokenAlignment);
  for (const Piece &piece : pieces) {
    for (; left >= piece.tokens; left -= piece.tokens) {
      piece.plan->run({lhs.data, rhs.data, result.data, scratch});
      lhs = lhs + piece.tokens * shape.lhsStride;
      if (shape.rows == kTokenDim)
        result = result + piece.tokens * shape.resultStride;
      else
        rhs = rhs + piece.tokens * shape.rhsStride;
    }
  }
}

} // namespace graft::runtime::cpu
