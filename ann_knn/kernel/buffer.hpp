#pragma once

#include <memory>
#include <new>

namespace knn {

// Uninitialised memory that starts on a cache line.
template <class T>
class Buffer {
  public:
    explicit Buffer(std::size_t size) : block(new char[size * sizeof(T) + 64]) {
        void* start = block.get();
        std::size_t space = size * sizeof(T) + 64;
        data = static_cast<T*>(std::align(64, size * sizeof(T), start, space));
    }
    operator T*() const { return data; }

  private:
    std::unique_ptr<char[]> block;
    T* data;
};

}  // namespace knn
