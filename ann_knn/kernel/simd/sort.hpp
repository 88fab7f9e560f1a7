// Sort a few scores. Counting those that come before each one has no branches to mispredict.
#pragma once

#include "cut.hpp"

namespace knn {
namespace {

void sort(float* scores, const int32_t* ids, size_t count, Scored* sorted) {
    write(scores + count, all(INF));
    for (size_t i = 0; i < count; ++i) sorted[i].id = -1;
    for (size_t i = 0; i < count; ++i) {
        size_t place = count_below(scores, count, scores[i]);
        while (sorted[place].id >= 0) ++place;  // a tie
        sorted[place] = {scores[i], ids[i]};
    }
}

}  // namespace
}  // namespace knn
