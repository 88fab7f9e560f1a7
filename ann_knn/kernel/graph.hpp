// Building a graph of the rows from their records. docs/kernel.md has the reasoning.
//
// Every step reads tables that it does not change, and each row's result has a place of its own. So
// no step takes a lock, and the graph is the same for any number of threads.
#pragma once

#include "lists.hpp"

namespace knn {

// Row numbers, `width` for each row. A place that names no row holds -1.
template <class Cell>
struct Table {
    Cell* cells;
    size_t rows, width;

    Cell* operator[](size_t row) const { return cells + row * width; }
};

// Groups of near rows. Each row lies in `fan` of them.
struct Leaves {
    const int64_t* places;  // row * fan + which of its leaves this is, leaf after leaf
    const int64_t* starts;  // each leaf's first place, and then the end of the last
    size_t count, fan;
};

// Write for each place of a row the nearest others in that leaf, in no order. The last `sampled`
// are instead the nearest in small samples of the leaf.
void nearest_in_leaves(Machine machine, const Records& records, const Leaves& leaves,
                       size_t sampled, Table<int32_t> nearest);

// How a row's neighbours are chosen among its candidates.
struct Choice {
    size_t pool;  // the nearest that count
    // If there is a graph, it is walked from them for more, until these nearest are settled.
    Graph graph;
    size_t k;
    Reach reach;
    // A candidate is dropped if a neighbour is this many times nearer to it than the row is, in
    // squared distance. With infinity, the nearest are taken.
    float occlusion;
    bool fills;  // whether the least occluded then take any places that are left
};

// Choose the neighbours of some rows, nearest first. Rows that lie close should come close
// together. `candidates` have a line for every row, and `chosen` has one for each of those.
void choose_neighbours(Machine machine, const Records& records, const int32_t* rows,
                       const std::vector<Table<const int32_t>>& candidates, const Choice& choice,
                       Table<int32_t> chosen);

// Write the nibbles of records. Those of coordinates past the last stand for about zero.
void write_nibbles(Machine machine, const Records& records, float unit, Table<uint8_t> nibbles);
// Write a point's levels, for `size` bytes of nibbles.
void write_levels(const Words& point, size_t stride, const Nibbles& nibbles, int8_t* levels);

// Write for each row those that have an edge to it. Where they are too many, the ones that have it
// earlier among their edges come first.
void reverse_edges(Machine machine, Table<const int32_t> edges, Table<int32_t> reversed);

}  // namespace knn
