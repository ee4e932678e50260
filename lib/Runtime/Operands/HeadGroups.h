#ifndef GRAFT_LIB_RUNTIME_OPERANDS_HEADGROUPS_H
#define GRAFT_LIB_RUNTIME_OPERANDS_HEADGROUPS_H

#include "OperandReader.h"

namespace graft::runtime {

/// Heads, of which consecutive ones share a key head. A device can take it.
struct HeadGroups {
  int64_t heads, keyHeads;
  /// Where this rank's heads begin among all, and how many of all share a key head.
  int64_t firstHead, group;

  constexpr int64_t keyHeadOf(int64_t head) const {
    return (firstHead + head) / group - firstHead / group;
  }
  /// The first head that uses `keyHead` or a later one, or else `heads`.
  constexpr int64_t firstHeadOf(int64_t keyHead) const {
    const int64_t first = keyHead == 0 ? 0 : keyHead * group - firstHead % group;
    return first < heads ? first : heads;
  }
};

/// Those of dim 1 of `all`, which has every head, and of the op's keys.
template <typename Op>
HeadGroups readHeadGroups(const OperandReader &reader, const Op &op, const Operand &all) {
  HeadGroups groups{all.dim(1), op.key.dim(1), op.firstHead.value_or(0), op.group.value_or(0)};
  if (groups.group == 0) {
    reader.require(groups.firstHead == 0, "first_head needs a group");
    reader.require(groups.heads % groups.keyHeads == 0, groups.heads, " ", all.name,
                   " heads cannot share ", groups.keyHeads, " key heads evenly");
    groups.group = groups.heads / groups.keyHeads;
  }
  reader.require(std::max(groups.firstHead, groups.group) <= kMaxStaticElements,
                 "first_head or group is too large");
  const int64_t used = groups.keyHeadOf(groups.heads - 1) + 1;
  reader.require(used == groups.keyHeads, groups.heads, " ", all.name, " heads from ",
                 groups.firstHead, " in groups of ", groups.group, " use ", used,
                 " key heads, not ", groups.keyHeads);
  return groups;
}

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_HEADGROUPS_H
