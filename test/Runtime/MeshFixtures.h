// The bigram program, laid out by hand on small meshes.

#ifndef GRAFT_TEST_RUNTIME_MESHFIXTURES_H
#define GRAFT_TEST_RUNTIME_MESHFIXTURES_H

#include "Fixtures.h"

namespace graft::runtime::test {

/// `ranks` are programs for a single device.
json meshOf(const json &axes, std::vector<json> ranks);

/// With a `reduce` that sums both gradients over `dp` ranks, as one bucket.
json withReduction(json bigram, int64_t dp);

/// Two stages: the embedding, and all the rest.
std::vector<json> cutAfterEmbedding(const json &bigram);

} // namespace graft::runtime::test

#endif // GRAFT_TEST_RUNTIME_MESHFIXTURES_H
