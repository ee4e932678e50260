#include "TileLoop.h"

#include "IO/ErrorPlace.h"

#include "graft/Runtime/TokenShard.h"

namespace graft::runtime {
namespace {

/// A tensor of all tokens, and the buffer that holds one tile of it.
struct Window {
  std::byte *whole;
  std::byte *tile;
  int64_t tokenBytes;
};

/// Kernels that make a static result of the first tile's, and add the others' to it.
struct Sum {
  std::unique_ptr<Kernel> write;
  std::unique_ptr<Kernel> accumulate;
};

class TileLoop final : public Kernel {
public:
  TileLoop(const Instruction &loop, const TileBody &body, Backend &backend,
           const RequestMaker &makeRequest)
      : backend(backend), tileTokens(body.tile), cutter(body.tile) {
    if (loop.inputs.size() != body.arguments.size() || loop.outputs.size() != body.results.size())
      throw InputError("its body needs an argument for each input, and a result for each output");
    const auto create = [&](const Instruction &instruction) {
      KernelRequest request = makeRequest(instruction);
      request.tokenCapacity = tileTokens;
      std::unique_ptr<Kernel> kernel = backend.createKernel(request);
      bytes = std::max(bytes, kernel->workspaceBytes());
      return kernel;
    };
    const auto moving = [&](const char *op, std::optional<BufferId> from, BufferId to) {
      return Instruction{op, loop.location, {from}, {to}, loop.attributes};
    };

    for (size_t index = 0; index < body.arguments.size(); ++index) {
      const KernelRequest pair = makeRequest(moving("", loop.inputs[index], body.arguments[index]));
      inputs.push_back(makeWindow(pair.inputs.front(), pair.outputs.front()));
    }
    for (const Instruction &instruction : body.instructions) {
      try {
        kernels.push_back(create(instruction));
      } catch (...) {
        rethrowAt("instruction ", kernels.size(), " of its body");
      }
    }
    for (size_t index = 0; index < body.results.size(); ++index) {
      const BufferId whole = loop.outputs[index];
      const BufferId tile = body.results[index];
      const KernelRequest pair = makeRequest(moving("", whole, tile));
      if (pair.outputs.front().type.hasTokenDim())
        outputs.push_back(makeWindow(pair.inputs.front(), pair.outputs.front()));
      else
        sums.push_back(
            {create(moving("write", tile, whole)), create(moving("accumulate", tile, whole))});
    }
  }

  int64_t workspaceBytes() const override { return bytes; }

  /// Without tokens it runs once, so that the sums are zeros.
  void run(const Rows &rows, std::byte *workspace) override {
    for (int64_t first = 0; first == 0 || first < rows.tokens(); first += tileTokens) {
      const Interval range{first, std::min(first + tileTokens, rows.tokens())};
      const Rows tile = cutter.cut(rows, range);
      for (const Window &input : inputs)
        backend.copyOnDevice(input.tile, input.whole + first * input.tokenBytes,
                             range.size() * input.tokenBytes);
      for (const std::unique_ptr<Kernel> &kernel : kernels)
        kernel->run(tile, workspace);
      for (const Window &output : outputs)
        backend.copyOnDevice(output.whole + first * output.tokenBytes, output.tile,
                             range.size() * output.tokenBytes);
      for (const Sum &sum : sums)
        (first == 0 ? sum.write : sum.accumulate)->run(tile, workspace);
    }
  }

private:
  static Window makeWindow(const std::optional<Tensor> &whole, const Tensor &tile) {
    const TensorType &type = tile.type;
    if (!whole || whole->type != type || !type.hasTokenDim())
      throw InputError("a tile of ", type.str(), " needs a whole tensor of that type, with tokens");
    return {whole->data, tile.data, type.staticElements() * elementBytes(type.element)};
  }

  Backend &backend;
  int64_t tileTokens;
  RowCutter cutter;
  std::vector<Window> inputs, outputs;
  std::vector<std::unique_ptr<Kernel>> kernels;
  std::vector<Sum> sums;
  int64_t bytes = 0;
};

} // namespace

std::unique_ptr<Kernel> createTileLoop(const Instruction &loop, Backend &backend,
                                       const RequestMaker &makeRequest) {
  return std::make_unique<TileLoop>(loop, *loop.body, backend, makeRequest);
}

} // namespace graft::runtime
