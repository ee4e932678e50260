// Matmuls of fp32 in register blocks.

#include "Simd/Blocks.h"
#include "Simd/Fetch.h"

namespace graft::runtime::cpu::GRAFT_ISA {
namespace {

struct FloatFactors {
  static Floats addProduct(Floats sums, Floats lhs, Floats rhs) { return sums + lhs * rhs; }
};

void multiply(const TileMatmul &product) { multiplyRows<FloatFactors, kBlockRows>(product, 0); }

/// Takes the panel at `column`, which has `Vectors` unless it is the last.
template <int Vectors>
[[gnu::noinline]] void multiplyPanel(const StripMatmul &product, int64_t column) {
  constexpr int64_t kColumns = Vectors * kLanes;
  if constexpr (kColumns > kColumnGroup)
    if (product.columns - column < kColumns)
      return multiplyPanel<Vectors - 1>(product, column);

  Block<FloatFactors, kBlockRows, Vectors, Whole> block(Whole{0});
  const float *panel = product.panels + column * product.depth;
  for (const StripPart *part = product.parts; part != product.partsEnd; ++part) {
    block.add(part->values, part->stride, 1, panel, kColumns, part->depth, product.fetches);
    panel += part->depth * kColumns;
  }
  block.write(product.addend ? product.addend + column : nullptr, product.addendStride,
              product.result + column, product.resultStride);
}

void multiplyStrip(const StripMatmul &product) {
  const int64_t panels = (product.columns + kPanelColumns - 1) / kPanelColumns;
  const int64_t chances = panels * (product.depth / kStepsBetweenFetches);
  if (chances > 0)
    spreadFetches(*product.fetches, chances);
  for (int64_t column = 0; column < product.columns; column += kPanelColumns)
    multiplyPanel<kBlockVectors>(product, column);
}

} // namespace

void installMatmul(Simd &table) {
  table.panelColumns = kPanelColumns;
  // CPUs with AVX-512 have at least 1 MiB, and those with only AVX2 often half of that.
  table.tileDepth = kLanes == 16 ? 400 : 208;
  table.tileColumns = kLanes == 16 ? 384 : 288;
  table.hasTunedPanels = kLanes >= 8;
  table.multiply = multiply;
  table.multiplyStrip = multiplyStrip;
}

} // namespace graft::runtime::cpu::GRAFT_ISA
