// The head and the loss together, on the supervised tokens alone.

#include "Kernels.h"
#include "Kernels/HeadPass.h"
#include "Softmax.h"

namespace graft::runtime::cpu {
namespace {

class FusedLoss {
public:
  explicit FusedLoss(KernelBuilder &builder)
      : op(readFusedLoss(builder)), correctTokens(builder.correctTokens()),
        head(canStreamHead(op) ? planStreamedHead(builder, op) : planChunkedHead(builder, op)),
        placeBuffer(builder.shared<int32_t>(builder.tokenCapacity())),
        labelBuffer(builder.shared<int32_t>(builder.tokenCapacity())),
        outcomeBuffer(builder.shared<TokenOutcome>(builder.tokenCapacity())) {}

  void operator()(const Rows &rows, std::byte *workspace) const {
    std::span<const int32_t> labels = checkedLabels(op.labels, rows, op.vocabulary);
    int32_t *listedPlaces = placeBuffer.in(workspace);
    int32_t *listedLabels = labelBuffer.in(workspace);
    int64_t count = 0;
    for (int32_t token = 0; token < rows.tokens(); ++token) {
      if (labels[token] < 0) {
        clearInputGradients(token);
        continue;
      }
      listedPlaces[count] = token;
      listedLabels[count++] = labels[token];
    }
    for (const Operand *gradient : op.staticGradients())
      if (*gradient)
        clearInParallel(Elements(*gradient), gradient->type.staticElements());

    TokenOutcome *outcomes = outcomeBuffer.in(workspace);
    forEachPiece(count, head.maxTokens, [&](int64_t first, int64_t length) {
      head.run({std::span(listedPlaces + first, length), std::span(listedLabels + first, length),
                outcomes + first},
               workspace);
    });
    sumOutcomes(std::span(outcomes, count), op.loss, correctTokens);
  }

private:
  void clearInputGradients(int64_t token) const {
    for (const HeadProduct *product : {&op.base, &op.adapter, &op.bypass})
      if (const Operand &gradient = product->inputGradient)
        (Elements(gradient) + token * gradient.dim(1)).clear(gradient.dim(1));
  }

  FusedLossOperands op;
  uint32_t *correctTokens;
  HeadPass head;
  Scratch<int32_t> placeBuffer, labelBuffer;
  Scratch<TokenOutcome> outcomeBuffer;
};

} // namespace

Launch buildLinearCrossEntropy(KernelBuilder &builder) { return FusedLoss(builder); }

} // namespace graft::runtime::cpu
