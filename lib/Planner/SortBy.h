#ifndef GRAFT_LIB_PLANNER_SORTBY_H
#define GRAFT_LIB_PLANNER_SORTBY_H

#include <functional>
#include <map>

namespace graft::planner {

/// By a number that is computed once for each item. Ties keep their order. It stands in for
/// `std::stable_sort`, in which Clang warns of GCC 12's library.
template <typename Items, typename Key> void sortBy(Items &&items, const Key &key) {
  std::multimap<double, std::remove_cvref_t<decltype(*items.begin())>> sorted;
  for (const auto &item : items)
    sorted.emplace(std::invoke(key, item), item);
  auto next = items.begin();
  for (const auto &[number, item] : sorted)
    *next++ = item;
}

} // namespace graft::planner

#endif // GRAFT_LIB_PLANNER_SORTBY_H
