// Linear attention and its gradient, as Recurrence/ computes them, with a block as the team. Tiles
// lie in global memory, and matmuls take them through shared memory, in fp32.

#include "CUDA/Kernels.h"
#include "CUDA/Threads.h"
#include "Recurrence/Gradients.h"

namespace graft::runtime::cuda {
namespace {

constexpr int kTeamThreads = 128;
/// On one multiprocessor. It leaves a thread enough registers.
constexpr int kTeamsAtOnce = 2;
/// Blocks take task after task, so that only so many need memory of their own.
constexpr int64_t kMaxTeams = 512;
/// With this many, one row gives every multiprocessor a task.
constexpr int64_t kPassHeads = 32;

/// A matmul takes this much of its result and of its depth at a time, and a thread a square of it.
constexpr int kPanelRows = 64, kPanelColumns = 32, kPanelDepth = 16, kThreadSide = 4;
static_assert(kPanelRows * kPanelColumns == kTeamThreads * kThreadSide * kThreadSide);

/// Each step of the depth has one spare element, which spreads a column over the banks.
struct FactorPanels {
  float lhs[kPanelDepth][kPanelRows + 1];
  float rhs[kPanelDepth][kPanelColumns + 1];
};

struct BlockTeam {
  using Array = cuda::Array;
  using Tile = recurrence::Tile;
  using Triangle = recurrence::Triangle;

  /// The compiler cannot see through this. It would otherwise work out every address ahead of the
  /// loops, and run out of registers.
  GRAFT_TEAMWORK static int member() {
    auto index = static_cast<int>(threadIdx.x);
    asm volatile("" : "+r"(index));
    return index;
  }

  // Other blocks work while this one waits for memory.
  template <typename... Tiles> GRAFT_TEAMWORK static void expect(const Tiles &...) {}
  GRAFT_TEAMWORK static void expectToo(const Array &, int64_t, int64_t, int, int) {}

  template <typename Body> GRAFT_TEAMWORK static void forEach(int count, const Body &body) {
    for (int index = member(); index < count; index += kTeamThreads)
      body(index);
    __syncthreads();
  }

  template <typename Body>
  GRAFT_TEAMWORK static void forEachElement(const Tile &tile, const Body &body) {
    forEach(tile.rows * tile.columns,
            [&](int index) { body(index / tile.columns, index % tile.columns); });
  }

  GRAFT_TEAMWORK static void load(const Array &array, int64_t first, int64_t stride,
                                  const Tile &tile) {
    forEachElement(tile, [&](int row, int column) {
      tile.at(row, column) = array.load(first + row * stride + column);
    });
  }

  GRAFT_TEAMWORK static void store(const Tile &tile, const Array &array, int64_t first,
                                   int64_t stride) {
    forEachElement(tile, [&](int row, int column) {
      array.store(first + row * stride + column, tile.at(row, column));
    });
  }

  GRAFT_TEAMWORK static void combine(const Tile &result, const recurrence::Scaled &first,
                                     const recurrence::Scaled &second) {
    forEachElement(result, [&](int row, int column) {
      const auto valueOf = [&](const recurrence::Scaled &term) {
        return term.tile.data ? term.tile.at(row, column) * term.factorOf(row) : 0;
      };
      result.at(row, column) = valueOf(first) + valueOf(second);
    });
  }

  GRAFT_TEAMWORK static void dotRows(const Tile &lhs, const Tile &rhs, float *products) {
    for (int row = warp(); row < lhs.rows; row += kTeamThreads / kWarpSize) {
      float sum = 0;
      for (int column = lane(); column < lhs.columns; column += kWarpSize)
        sum += lhs.at(row, column) * rhs.at(row, column);
      sum = sumWarp(sum);
      if (lane() == 0)
        products[row] = sum;
    }
    __syncthreads();
  }

  GRAFT_TEAMWORK static Tile transposed(const Tile &tile, const Tile &) {
    return tile.transposed();
  }

  /// `tile` has the depth in its rows. Neighbouring threads read neighbouring elements.
  template <int Width>
  GRAFT_TEAMWORK static void stage(const Tile &tile, int firstStep, int first,
                                   float (&panel)[kPanelDepth][Width + 1]) {
    const bool isAlongDepth = tile.rowStride == 1;
    for (int index = member(); index < kPanelDepth * Width; index += kTeamThreads) {
      const int step = isAlongDepth ? index % kPanelDepth : index / Width;
      const int place = isAlongDepth ? index / kPanelDepth : index % Width;
      const bool isInside = firstStep + step < tile.rows && first + place < tile.columns;
      panel[step][place] = isInside ? tile.at(firstStep + step, first + place) : 0;
    }
  }

  GRAFT_TEAMWORK static void multiply(const Tile &result, const Tile &lhs, const Tile &rhs,
                                      recurrence::Product how) {
    for (int row = 0; row < result.rows; row += kPanelRows)
      for (int column = 0; column < result.columns; column += kPanelColumns)
        multiplyPanel(result, lhs, rhs, how.adds, row, column);
    __syncthreads();
  }

  GRAFT_TEAMWORK static void multiplyPanel(const Tile &result, const Tile &lhs, const Tile &rhs,
                                           bool adds, int firstRow, int firstColumn) {
    constexpr int kRowStep = kPanelRows / kThreadSide, kColumnStep = kPanelColumns / kThreadSide;
    const int ownRow = member() / kColumnStep;
    const int ownColumn = member() % kColumnStep;
    const auto forEachSum = [&](const auto &body) {
      repeat<kThreadSide * kThreadSide>([&](int index) {
        body(index, ownRow + index / kThreadSide * kRowStep,
             ownColumn + index % kThreadSide * kColumnStep);
      });
    };
    FactorPanels &panels = *sharedMemory<FactorPanels>();
    float sums[kThreadSide * kThreadSide] = {};
    for (int firstStep = 0; firstStep < lhs.columns; firstStep += kPanelDepth) {
      stage<kPanelRows>(lhs.transposed(), firstStep, firstRow, panels.lhs);
      stage<kPanelColumns>(rhs, firstStep, firstColumn, panels.rhs);
      __syncthreads();
      for (int step = 0; step < kPanelDepth; ++step)
        forEachSum([&](int index, int row, int column) {
          sums[index] += panels.lhs[step][row] * panels.rhs[step][column];
        });
      __syncthreads();
    }
    forEachSum([&](int index, int row, int column) {
      if (firstRow + row >= result.rows || firstColumn + column >= result.columns)
        return;
      float &target = result.at(firstRow + row, firstColumn + column);
      target = adds ? target + sums[index] : sums[index];
    });
  }

  /// By forward substitution, with a thread for each column.
  GRAFT_TEAMWORK static void invert(const Tile &result, const Tile &lower, const float *factors) {
    forEach(result.columns, [&](int column) {
      for (int row = 0; row < result.rows; ++row) {
        float sum = 0;
        for (int step = column; step < row; ++step)
          sum += lower.at(row, step) * result.at(step, column);
        result.at(row, column) = row == column ? 1 : -factors[row] * sum;
      }
    });
  }
};

template <recurrence::Stage Which>
__global__ void __launch_bounds__(kTeamThreads, kTeamsAtOnce)
    runRecurrence(const recurrence::Pass<Array> pass, int64_t tasks, float *desks,
                  int64_t deskFloats) {
  awaitEarlierKernels();
  for (int64_t task = blockIdx.x; task < tasks; task += gridDim.x)
    recurrence::runTask<Which, BlockTeam>(pass, task, desks + blockIdx.x * deskFloats);
}

Launch buildRecurrence(KernelBuilder &builder, const LinearAttentionOperands &op) {
  const int64_t capacity = builder.tokenCapacity();
  const recurrence::Schedule<Array> schedule(op, capacity, kPassHeads, kPanelColumns);
  const int64_t teams = std::min(ceilDiv(capacity, kChunkTokens) * op.settings.heads, kMaxTeams);
  const auto records = builder.scratch<float>(schedule.countRecordFloats());
  const auto desks = builder.scratch<float>(teams * schedule.countDeskFloats());
  return [=, &context = builder.context()](const Rows &rows, std::byte *workspace) {
    const auto run = [&](auto stage, const recurrence::Pass<Array> &pass, int64_t tasks) {
      const dim3 grid(static_cast<unsigned>(std::min(tasks, teams)));
      launch(runRecurrence<decltype(stage)::value>,
             {grid, dim3(kTeamThreads), sizeof(FactorPanels)}, context.getStream(), pass, tasks,
             desks.in(workspace), schedule.countDeskFloats());
    };
    schedule(rows, context.uploadRows(rows).offsets, records.in(workspace), run);
  };
}

} // namespace

Launch buildLinearAttention(KernelBuilder &builder) {
  return buildRecurrence(builder, readLinearAttention(builder));
}

Launch buildLinearAttentionGrad(KernelBuilder &builder) {
  return buildRecurrence(builder, readLinearAttentionGrad(builder));
}

} // namespace graft::runtime::cuda
