#ifndef GRAFT_LIB_RUNTIME_IO_ERRORPLACE_H
#define GRAFT_LIB_RUNTIME_IO_ERRORPLACE_H

#include "graft/Runtime/Error.h"

#include <new>

namespace graft::runtime {

/// In a handler: throws the current error again, with `place` before its message.
template <typename... Parts> [[noreturn]] void rethrowAt(const Parts &...place) {
  try {
    throw;
  } catch (const InputError &error) {
    throw InputError(place..., ": ", error.what());
  } catch (const std::bad_alloc &) {
    throw Error(place..., ": out of memory");
  } catch (const std::exception &error) {
    throw Error(place..., ": ", error.what());
  }
}

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_IO_ERRORPLACE_H
