// Each copy of the dialect in a process has type ids of its own, so a plugin that linked the static
// libraries would match none of its host's ops. This lets the host notice.

#ifndef GRAFT_DIALECT_COPIES_H
#define GRAFT_DIALECT_COPIES_H

/// If the process exports this function, each copy of the dialect calls it as it is loaded.
extern "C" [[gnu::weak, gnu::visibility("default")]] void graftNoteCopyOfDialect();

namespace graft {

inline constexpr const char *kSecondCopyAdvice =
    "it holds its own copy of Graft's dialect, and so would match no op; link a plugin to "
    "graft::PluginHeaders, and to none of Graft's libraries";

} // namespace graft

#endif // GRAFT_DIALECT_COPIES_H
