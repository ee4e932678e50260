#include "graft/Dialect/ParallelRanks.h"

#include "mlir/IR/Threading.h"

#include <thread>

using namespace mlir;

LogicalResult graft::forEachInParallel(MLIRContext *context, size_t count,
                                       function_ref<LogicalResult(size_t)> action) {
  if (count == 1)
    return action(0);
  // MLIR holds the threads' diagnostics back, and then emits them in order on the calling thread.
  bool hasFailed = false;
  ScopedDiagnosticHandler dropAfterFirstError(
      context, [&, caller = std::this_thread::get_id()](Diagnostic &diagnostic) {
        if (std::this_thread::get_id() != caller)
          return failure();
        bool isError = diagnostic.getSeverity() == DiagnosticSeverity::Error;
        return success(std::exchange(hasFailed, hasFailed || isError));
      });
  return failableParallelForEachN(context, 0, count, action);
}
