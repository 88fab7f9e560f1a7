// Working memory for one call on one thread. A single query needs some thirty pieces of it, and
// asking malloc for each would take a tenth of its time.
#pragma once

#include <cstddef>
#include <vector>

namespace knn {

// Uninitialised memory that starts on a cache line. The thread that takes it must release it.
void* take_scratch(std::size_t bytes);
void release_scratch(void* memory);

template <class T>
class Buffer {
  public:
    explicit Buffer(std::size_t size) : data(static_cast<T*>(take_scratch(size * sizeof(T)))) {}
    Buffer(const Buffer&) = delete;
    ~Buffer() { release_scratch(data); }
    operator T*() const { return data; }

  private:
    T* const data;
};

template <class T>
struct ScratchAllocator {
    using value_type = T;

    ScratchAllocator() = default;
    template <class Other>
    ScratchAllocator(const ScratchAllocator<Other>&) {}
    T* allocate(std::size_t size) { return static_cast<T*>(take_scratch(size * sizeof(T))); }
    void deallocate(T* memory, std::size_t) { release_scratch(memory); }
    bool operator==(const ScratchAllocator&) const { return true; }
    bool operator!=(const ScratchAllocator&) const { return false; }
};

template <class T>
using Vector = std::vector<T, ScratchAllocator<T>>;

}  // namespace knn
