#include "graft/Runtime/Communicator.h"

namespace graft::runtime {

int64_t CollectiveRequest::partBytes(const CollectiveOperand &operand, int64_t tokens) const {
  const int64_t count = std::ssize(ranks);
  int64_t elements = operand.partElements;
  if (kind == CollectiveKind::AllReduce)
    elements = ceilDiv((operand.perToken ? tokens : 1) * operand.elements, count);
  else if (operand.perToken)
    elements = ceilDiv(tokens, count) * operand.elements;
  return elements * elementBytes(operand.element);
}

bool CollectiveRequest::isPacked(const CollectiveOperand &operand) const {
  return !operand.perToken &&
         graft::isPacked(std::ssize(operands), std::ssize(ranks), partBytes(operand, 0));
}

int64_t CollectiveRequest::stagingBytes() const {
  int64_t bytes = 0;
  for (const CollectiveOperand &operand : operands)
    bytes += getStagingBytes(kind != CollectiveKind::AllGather, isPacked(operand),
                             std::ssize(ranks), partBytes(operand, tokenCapacity));
  return bytes;
}

} // namespace graft::runtime
