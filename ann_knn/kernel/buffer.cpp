#include "buffer.hpp"

#include <cstdint>
#include <new>

namespace knn {
namespace {

constexpr std::size_t LINE = 64;
constexpr std::align_val_t ALIGNED{LINE};
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t ARENA_BYTES = 0;  // so that the sanitizer sees where each piece ends
#else
constexpr std::size_t ARENA_BYTES = 1 << 19;
#endif

// Pieces are taken one after another, and their room is used again once all are released.
struct Arena {
    char* const start = static_cast<char*>(operator new(ARENA_BYTES, ALIGNED));
    std::size_t used = 0, pieces = 0;

    ~Arena() { operator delete(start, ALIGNED); }
};

thread_local Arena threads_arena;

}  // namespace

void* take_scratch(std::size_t bytes) {
    Arena& arena = threads_arena;
    if (bytes >= ARENA_BYTES - arena.used) return operator new(bytes, ALIGNED);
    void* piece = arena.start + arena.used;
    arena.used += (bytes / LINE + 1) * LINE;
    ++arena.pieces;
    return piece;
}

void release_scratch(void* memory) {
    Arena& arena = threads_arena;
    if (uintptr_t(memory) - uintptr_t(arena.start) >= ARENA_BYTES) {
        operator delete(memory, ALIGNED);
    } else if (--arena.pieces == 0) {
        arena.used = 0;
    }
}

}  // namespace knn
