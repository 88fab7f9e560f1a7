// A bit for each row, to tell the rows that were met already.
#pragma once

#include <cstdint>
#include <vector>

namespace knn {

// A thread keeps its bits from call to call, since clearing them all would outlast a single query.
// So all its `Marks` are the same ones, and each user clears what it marked before the next starts.
class Marks {
  public:
    explicit Marks(size_t rows) {
        thread_local std::vector<uint64_t> kept;
        if (kept.size() <= rows / 64) kept.resize(rows / 64 + 1);
        bits = kept.data();
    }

    // Returns whether it was unmarked.
    bool mark(int32_t row) {
        uint64_t& word = bits[uint32_t(row) / 64];
        const uint64_t bit = uint64_t(1) << uint32_t(row) % 64, before = word;
        word |= bit;
        return !(before & bit);
    }

    // It clears their neighbours in a word too.
    void clear(const int32_t* rows, size_t count) {
        for (size_t i = 0; i < count; ++i) bits[uint32_t(rows[i]) / 64] = 0;
    }

  private:
    uint64_t* bits;
};

}  // namespace knn
