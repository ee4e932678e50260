// The head and the loss together, on the supervised tokens alone.

#include "Kernels.h"
#include "Kernels/HeadPass.h"
#include "Softmax.h"

namespace graft::runtime::cpu {
namespace {

class FusedLoss {
public:
  explicit FusedLoss(KernelBuilder &builder)
      : op(readFusedLoss(builder)),
        head(canStreamHead(op) ? planStreamedHead(builder, op) : planChunkedHead(builder, op)),
        placeBuffer(builder.shared<int32_t>(builder.tokenCapacity())),
        labelBuffer(builder.shared<int32_t>(builder.tokenCapacity())),
        weightBuffer(builder.shared<float>(builder.tokenCapacity())),
        outcomeBuffer(builder.shared<TokenOutcome>(builder.tokenCapacity())) {}

  void operator()(const Rows &rows, std::byte *workspace) const {
    std::span<const int32_t> labels = checkedLabels(op.labels, rows, op.vocabulary);
    int32_t *listedPlaces = placeBuffer.in(workspace);
    int32_t *listedLabels = labelBuffer.in(workspace);
    float *listedWeights = weightBuffer.in(workspace);
    int64_t count = 0;
    for (int32_t token = 0; token < rows.tokens(); ++token) {
      if (labels[token] < 0) {
        writeOutcome({}, token, op.losses, op.correct);
        clearInputGradients(token);
        continue;
      }
      listedPlaces[count] = token;
      listedWeights[count] = op.tokenWeights ? op.tokenWeights.as<float>()[token] : 1;
      listedLabels[count++] = labels[token];
    }
    for (const Operand *gradient : op.staticGradients())
      if (*gradient)
        clearInParallel(Elements(*gradient), gradient->type.staticElements());

    TokenOutcome *outcomes = outcomeBuffer.in(workspace);
    forEachPiece(count, head.maxTokens, [&](int64_t first, int64_t length) {
      head.run({std::span(listedPlaces + first, length), std::span(listedLabels + first, length),
                listedWeights + first, outcomes + first},
               workspace);
    });
    for (int64_t index = 0; index < count; ++index)
      writeOutcome(outcomes[index], listedPlaces[index], op.losses, op.correct);
  }

private:
  void clearInputGradients(int64_t token) const {
    for (const HeadMatmul *product : {&op.base, &op.adapter, &op.bypass})
      if (const Operand &gradient = product->inputGradient)
        (Elements(gradient) + token * gradient.dim(1)).clear(gradient.dim(1));
  }

  FusedLossOperands op;
  HeadPass head;
  Scratch<int32_t> placeBuffer, labelBuffer;
  Scratch<float> weightBuffer;
  Scratch<TokenOutcome> outcomeBuffer;
};

} // namespace

Launch buildLinearCrossEntropy(KernelBuilder &builder) { return FusedLoss(builder); }

} // namespace graft::runtime::cpu
