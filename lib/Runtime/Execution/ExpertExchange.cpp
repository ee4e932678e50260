#include "ExpertExchange.h"

#include "ActionKernel.h"
#include "Operands/Ops.h"

#include "graft/Runtime/Extents.h"

namespace graft::runtime {

/// The host's copy of one routing's offsets, from all ranks along `ep`.
class RoutingCounts {
public:
  RoutingCounts(int64_t ranks, int64_t own, int64_t experts)
      : ranks(ranks), own(own), experts(experts), expertsOfRank(ceilDiv(experts, ranks)),
        sent(ranks * (experts + 1)), received(expertsOfRank * ranks + 1),
        ownOffsets(expertsOfRank + 1) {}

  void update(Backend &backend, const std::byte *allOffsets, std::byte *result) {
    backend.copyToHost(std::as_writable_bytes(std::span(sent)), allOffsets);
    for (int64_t expert = 0, next = 0; expert < expertsOfRank; ++expert) {
      for (int64_t source = 0; source < ranks; ++source, ++next)
        received[next + 1] = received[next] + findSent(source, own, expert).size();
      ownOffsets[expert + 1] = static_cast<int32_t>(received[next]);
    }
    backend.copyToDevice(result, std::as_bytes(std::span(ownOffsets)));
  }

  /// The routed rows of `source` for one of the experts of `owner`.
  Interval findSent(int64_t source, int64_t owner, int64_t expert) const {
    const auto offsetOf = [&](int64_t index) {
      return sent[source * (experts + 1) + std::min(owner * expertsOfRank + index, experts)];
    };
    return {offsetOf(expert), offsetOf(expert + 1)};
  }
  /// Received rows are sorted by expert and then by source, so each expert has one group.
  Interval findReceived(int64_t source, int64_t expert) const {
    return {received[expert * ranks + source], received[expert * ranks + source + 1]};
  }
  int64_t countReceived() const { return received.back(); }

  const int64_t ranks, own, experts, expertsOfRank;

private:
  std::vector<int32_t> sent;
  std::vector<int64_t> received;
  std::vector<int32_t> ownOffsets;
};

namespace {

/// There is a message for each pair of a rank and an expert, so rows arrive sorted, and no rank has
/// to copy them again.
class ExpertAllToAll final : public Collective {
public:
  ExpertAllToAll(const Tensor &input, const Tensor &output, const RoutingCounts &counts,
                 const std::vector<int64_t> &ranks, int64_t tokenCapacity, Backend &backend,
                 Communicator &communicator)
      : input(input), output(output), counts(counts), tokenCapacity(tokenCapacity),
        backend(backend), communicator(communicator) {
    const auto link = [&](int64_t peer, const Tensor &tensor, bool sends) {
      return communicator.createTransfer(
          {sends, ranks[peer], tensor.data, tensor.type.bytes(tokenCapacity), ranks});
    };
    for (int64_t peer = 0; peer < counts.ranks; ++peer)
      for (int64_t expert = 0; peer != counts.own && expert < counts.expertsOfRank; ++expert)
        links.push_back(
            {peer, expert, link(peer, input, /*sends=*/true), link(peer, output, /*sends=*/false)});
    started.reserve(2 * links.size());
  }

  void start(int64_t) override {
    const auto startIfAny = [&](Transfer &transfer, Interval bytes) {
      if (bytes.size() == 0)
        return;
      transfer.startAt(bytes.begin, bytes.size());
      started.push_back(&transfer);
    };
    communicator.beginGroup();
    for (const Link &link : links) {
      startIfAny(*link.receive, findBytes(output, link.peer, link.expert));
      startIfAny(*link.send, findBytes(input, link.peer, link.expert));
    }
    communicator.endGroup();
    for (int64_t expert = 0; expert < counts.expertsOfRank; ++expert)
      if (const Interval from = findBytes(input, counts.own, expert); from.size() != 0)
        backend.copyOnDevice(output.data + findBytes(output, counts.own, expert).begin,
                             input.data + from.begin, from.size());
  }

  void wait() override {
    for (Transfer *transfer : started)
      transfer->wait();
    started.clear();
  }

private:
  struct Link {
    int64_t peer, expert;
    std::unique_ptr<Transfer> send, receive;
  };

  /// Where one side has the rows that it trades with `peer` for an expert.
  Interval findBytes(const Tensor &side, int64_t peer, int64_t expert) const {
    const Extent &extent = side.type.extent;
    const Interval rows = extent.kind == ExtentKind::Routed
                              ? counts.findSent(counts.own, peer, expert)
                              : counts.findReceived(peer, expert);
    if (rows.begin < 0 || rows.size() < 0 || rows.end > extent.capacity(tokenCapacity))
      throw InputError("the experts' rows do not fit the extent ", extent.str());
    return {countBytes(side.type, rows.begin), countBytes(side.type, rows.end)};
  }

  Tensor input, output;
  const RoutingCounts &counts;
  int64_t tokenCapacity;
  Backend &backend;
  Communicator &communicator;
  std::vector<Link> links;
  std::vector<Transfer *> started;
};

class ReceivedRowsKernel final : public Kernel {
public:
  ReceivedRowsKernel(std::unique_ptr<Kernel> kernel, const RoutingCounts &counts, int64_t capacity)
      : kernel(std::move(kernel)), counts(counts), capacity(capacity) {}

  int64_t workspaceBytes() const override { return kernel->workspaceBytes(); }

  void run(const Rows &, std::byte *workspace) override {
    const std::array<int64_t, 2> offsets = {0, counts.countReceived()};
    const std::array<uint64_t, 1> keys = {0};
    requireMicroBatch({offsets, keys}, capacity);
    kernel->run({offsets, keys}, workspace);
  }

private:
  std::unique_ptr<Kernel> kernel;
  const RoutingCounts &counts;
  int64_t capacity;
};

} // namespace

ExpertExchange::ExpertExchange(const Program &program, Backend &backend, Communicator *communicator)
    : program(program), backend(backend), communicator(communicator) {}

ExpertExchange::~ExpertExchange() = default;

std::unique_ptr<Kernel> ExpertExchange::createCount(const KernelRequest &request) {
  OperandReader reader(request);
  const Operand all = reader.input("input", ops::kOffsets);
  const Operand own = reader.output("offsets", ops::kOffsets);
  const int64_t site = reader.integer("site", 0);
  const int64_t ranks = program.mesh[Axis::Expert];
  const int64_t experts = all.dim(0) / ranks - 1;
  reader.require(experts >= 1 && all.dim(0) % ranks == 0, "each rank along ep needs offsets");
  reader.requireShape(own, {ceilDiv(experts, ranks) + 1});
  reader.require(!counts.contains(site), "site ", site, " is counted twice");
  reader.finishReading();

  counts[site] = std::make_unique<RoutingCounts>(ranks, program.position[Axis::Expert], experts);
  return kernelOf([this, routing = counts[site].get(), all, own](int64_t) {
    routing->update(backend, all.data, own.data);
  });
}

const RoutingCounts &ExpertExchange::countsOf(const Extent &received) const {
  const auto found = counts.find(received.site);
  if (found == counts.end())
    throw InputError("the extent ", received.str(), " has not been counted");
  return *found->second;
}

std::unique_ptr<Collective> ExpertExchange::createAllToAll(const CollectiveStart &start,
                                                           const KernelRequest &request) const {
  const std::optional<Tensor> input = request.inputs.size() == 1 ? request.inputs[0] : std::nullopt;
  if (!input || request.outputs.size() != 1)
    throw InputError("an all_to_all along ep takes one tensor, and gives one");
  const Tensor &output = request.outputs.front();
  const bool returns = input->type.extent.kind == ExtentKind::Received;
  const TensorType &received = returns ? input->type : output.type;
  TensorType routed = received;
  routed.extent = {.kind = ExtentKind::Routed, .factor = received.extent.factor};
  if (received.extent.kind != ExtentKind::Received ||
      routed != (returns ? output.type : input->type) ||
      std::ssize(start.ranks) != program.mesh[Axis::Expert])
    throw InputError("an all_to_all along ep goes between the extents routed and received");
  return std::make_unique<ExpertAllToAll>(*input, output, countsOf(received.extent), start.ranks,
                                          program.tokenCapacity, backend, *communicator);
}

std::unique_ptr<Kernel> ExpertExchange::onReceivedRows(const Extent &extent,
                                                       std::unique_ptr<Kernel> kernel) const {
  return std::make_unique<ReceivedRowsKernel>(std::move(kernel), countsOf(extent),
                                              extent.capacity(program.tokenCapacity));
}

} // namespace graft::runtime
