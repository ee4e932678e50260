// Parsing for the attributes' assembly forms.

#ifndef GRAFT_LIB_DIALECT_IR_KEYWORDS_H
#define GRAFT_LIB_DIALECT_IR_KEYWORDS_H

#include "mlir/IR/OpImplementation.h"

namespace graft {

/// `choices` has pairs of a keyword and its value.
template <typename Choices, typename Choice>
mlir::ParseResult parseOneOf(mlir::AsmParser &parser, const Choices &choices, Choice &choice) {
  for (const auto &[keyword, value] : choices)
    if (mlir::succeeded(parser.parseOptionalKeyword(keyword))) {
      choice = value;
      return mlir::success();
    }
  mlir::InFlightDiagnostic error = parser.emitError(parser.getCurrentLocation());
  error << "expected one of: ";
  llvm::interleaveComma(choices, error,
                        [&](const auto &entry) { error << llvm::StringRef(entry.first); });
  return error;
}

inline mlir::ParseResult parseInRange(mlir::AsmParser &parser, int64_t &value, int64_t low,
                                      int64_t high) {
  llvm::SMLoc loc = parser.getCurrentLocation();
  if (parser.parseInteger(value))
    return mlir::failure();
  if (value < low || value > high)
    return parser.emitError(loc) << "expected a number from " << low << " to " << high;
  return mlir::success();
}

} // namespace graft

#endif // GRAFT_LIB_DIALECT_IR_KEYWORDS_H
