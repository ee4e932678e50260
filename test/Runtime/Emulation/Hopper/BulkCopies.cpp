// The rules are those of `cuTensorMapEncodeTiled` in cuda.h, and of the PTX ISA's section
// "Tensors".

#include "CUDA/Hopper/BulkCopies.h"

#include "Emulation/Machine.h"
#include "Emulation/Memory.h"
#include "Emulation/Pages.h"
#include "Emulation/PlantedFault.h"

#include <cstring>

namespace graft::runtime::cuda {
namespace {

using namespace emulation;

using hopper::Corner;

constexpr int kRank = hopper::kMapRank;
constexpr int kElementBytes = 2;
constexpr int kChunkBytes = 16;
constexpr int kSwizzledRowBytes = 128;

/// What a `CUtensorMap` holds here.
struct Map {
  std::byte *origin;
  int64_t sizes[kRank];
  /// Of all dims but the first.
  uint64_t strides[kRank - 1];
  int boxColumns, boxRows;
  bool isSwizzled;

  static Map from(const CUtensorMap &opaque) {
    Map map;
    std::memcpy(&map, &opaque, sizeof(map));
    return map;
  }

  int boxBytes() const { return boxRows * boxColumns * kElementBytes; }

  /// Null outside the tensor. Offsets wrap around.
  std::byte *addressOf(const Corner &place) const {
    uint64_t offset = 0;
    for (int dim = 0; dim < kRank; ++dim) {
      if (place.at[dim] < 0 || place.at[dim] >= sizes[dim])
        return nullptr;
      offset += place.at[dim] * (dim == 0 ? kElementBytes : strides[dim - 1]);
    }
    return origin + static_cast<int64_t>(offset);
  }

  /// Calls `body(offset in the box, address or null)` for each chunk.
  template <typename Body> void forEachChunk(Corner corner, const Body &body) const {
    for (int row = 0; row < boxRows; ++row)
      for (int column = 0; column < boxColumns; column += kChunkBytes / kElementBytes) {
        const int offset = (row * boxColumns + column) * kElementBytes;
        Corner place = corner;
        place.at[0] += column;
        place.at[1] += row;
        body(isSwizzled ? offset ^ (row % 8 * kChunkBytes) : offset, addressOf(place));
      }
  }

  void checkCopy(const void *shared, Corner corner) const {
    if (hopper::sharedAddress(shared) % (isSwizzled ? 8 * kSwizzledRowBytes : 128) != 0 ||
        corner.at[0] * kElementBytes % kChunkBytes != 0)
      failKernel("a misaligned bulk copy");
    if (!isInSharedMemory(shared, boxBytes()))
      failKernel("a bulk copy out of bounds of shared memory");
  }
};
static_assert(sizeof(Map) <= sizeof(CUtensorMap));

void startLoad(void *shared, const Map &map, Corner corner, hopper::Barrier &barrier) {
  poison(shared, map.boxBytes());
  landAt(barrier, map.boxBytes(), [=] {
    map.forEachChunk(corner, [&](int offset, const std::byte *source) {
      std::byte *chunk = static_cast<std::byte *>(shared) + offset;
      if (source != nullptr)
        std::memcpy(chunk, source, kChunkBytes);
      else
        std::memset(chunk, 0, kChunkBytes);
    });
  });
}

CUresult encodeTiled(CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank, void *origin,
                     const cuuint64_t *sizes, const cuuint64_t *strides, const cuuint32_t *box,
                     const cuuint32_t *steps, CUtensorMapInterleave interleave,
                     CUtensorMapSwizzle swizzle, CUtensorMapL2promotion,
                     CUtensorMapFloatOOBfill fill) {
  const bool isClean = serve("cuTensorMapEncodeTiled", [&] {
    const bool isSwizzled = swizzle == CU_TENSOR_MAP_SWIZZLE_128B;
    require(type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 && rank == kRank &&
                box[2] * box[3] * box[4] == 1 && sizes[0] * kElementBytes % kChunkBytes == 0 &&
                interleave == CU_TENSOR_MAP_INTERLEAVE_NONE &&
                fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE &&
                (isSwizzled ? box[0] * kElementBytes == kSwizzledRowBytes
                            : swizzle == CU_TENSOR_MAP_SWIZZLE_NONE),
            "this kind of tensor map is not emulated");
    require(reinterpret_cast<uintptr_t>(origin) % kChunkBytes == 0 &&
                box[0] * kElementBytes % kChunkBytes == 0,
            "a tensor's start and a box's rows must be aligned to 16 bytes");
    requireInside(origin, kChunkBytes, currentDevice(), "a tensor map's start");
    Map map{static_cast<std::byte *>(origin), {},        {}, static_cast<int>(box[0]),
            static_cast<int>(box[1]),         isSwizzled};
    for (int dim = 0; dim < kRank; ++dim) {
      require(sizes[dim] > 0 && sizes[dim] <= uint64_t{1} << 32 && box[dim] > 0 &&
                  box[dim] <= 256 && steps[dim] == 1,
              "dim ", dim, " of a tensor map or of its box is out of range");
      map.sizes[dim] = static_cast<int64_t>(sizes[dim]);
    }
    for (int dim = 0; dim < kRank - 1; ++dim) {
      require(strides[dim] % kChunkBytes == 0 && strides[dim] < uint64_t{1} << 40,
              "a tensor map cannot have a stride of ", strides[dim], " bytes");
      map.strides[dim] = strides[dim];
    }
    std::memcpy(result, &map, sizeof(map));
  });
  return isClean ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

} // namespace

void hopper::loadBox(void *shared, const CUtensorMap &map, Corner corner, Barrier &barrier) {
  Map::from(map).checkCopy(shared, corner);
  startLoad(shared, Map::from(map), corner, barrier);
}

void hopper::loadBoxForBlocks(void *shared, const CUtensorMap &map, Corner corner, Barrier &barrier,
                              int blocks) {
  Map::from(map).checkCopy(shared, corner);
  for (int block = 0; block < blocks; ++block)
    startLoad(placeInBlock(shared, block), Map::from(map), corner,
              *static_cast<Barrier *>(placeInBlock(&barrier, block)));
}

void hopper::storeBox(const void *shared, const CUtensorMap &map, Corner corner) {
  Map::from(map).checkCopy(shared, corner);
  SecondTileFault *fault = SecondTileFault::ofThread();
  const bool isFaulty = fault != nullptr && fault->noteStore();
  backgroundWork().stores.emplace_back([shared, map = Map::from(map), corner, isFaulty] {
    map.forEachChunk(corner, [&](int offset, std::byte *destination) {
      if (destination == nullptr)
        return;
      if (isFaulty)
        std::memset(destination, 0, kChunkBytes);
      else
        std::memcpy(destination, static_cast<const std::byte *>(shared) + offset, kChunkBytes);
    });
  });
}

} // namespace graft::runtime::cuda

cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **funcPtr, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult *) {
  using namespace graft::runtime::cuda;
  const bool isClean = emulation::serve(__func__, [&] {
    emulation::require(std::string_view(symbol) == "cuTensorMapEncodeTiled", symbol,
                       " is not emulated");
    const decltype(&cuTensorMapEncodeTiled) function = encodeTiled;
    *funcPtr = reinterpret_cast<void *>(function);
  });
  return isClean ? cudaSuccess : cudaErrorLaunchFailure;
}
