// What a pass rewrote, and why it left something alone. These are MLIR's optimization remarks, so
// they are silent unless `--remarks-filter` matches the pass's flag.

#ifndef GRAFT_LIB_TRANSFORMS_UTILS_REMARKS_H
#define GRAFT_LIB_TRANSFORMS_UTILS_REMARKS_H

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Operation.h"
#include "mlir/IR/Remarks.h"

namespace graft {

/// `pass` is a flag, such as `getArgument()`. It must outlive the context.
inline void remarkRewritten(llvm::StringRef pass, mlir::Location location,
                            const llvm::Twine &what) {
  if (auto remark = mlir::remark::passed(
          location, mlir::remark::RemarkOpts::name("rewritten").category(pass)))
    remark << llvm::StringRef(what.str());
}

inline void remarkLeftAlone(llvm::StringRef pass, mlir::Location location, const llvm::Twine &why) {
  if (auto remark = mlir::remark::missed(
          location, mlir::remark::RemarkOpts::name("left alone").category(pass)))
    remark << llvm::StringRef(why.str());
}

/// For a pass that may have come too early. This remark is always shown.
inline void remarkIdle(llvm::StringRef pass, mlir::Operation *module, llvm::StringRef why,
                       llvm::StringRef earlier) {
  mlir::emitRemark(mlir::UnknownLoc::get(module->getContext()))
      << pass << " changes nothing, since " << why << "; it belongs after " << earlier;
}

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_UTILS_REMARKS_H
