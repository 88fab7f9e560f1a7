// Lists of residuals at one bit a coordinate. The rows that the bits cannot rule out are refined
// on their records, at 8 bits a coordinate.
#pragma once

#include "sweep.hpp"

namespace knn {

// From a point to the coordinates that are coded.
struct Rotation {
    Records basis;  // with no records, every coordinate is kept
    const float* signs;
    size_t passes, stride;
};

// One thread's means of rotating points.
class Rotator {
  public:
    Rotator(const Isa& isa, const Rotation& rotation, size_t width);
    // Rotate `point` into `rotated`. Returns what its discarded tail adds to squared distances.
    float apply(double squared);

    Buffer<float> point, rotated;

  private:
    const Isa& isa;
    const Rotation& rotation;
    const size_t width;
    Buffer<int16_t> words;
};

// They are searched as one list whose own centroid is the origin.
struct Centroids {
    Records records;
    SignBlocks signs;
};

struct SignLists : Lists {
    Rotation rotation;
    Centroids centroids;
    Records records;  // of the rows
    SignBlocks blocks;
    const int32_t* first;  // each list's first block, and then the end of the last
    const int32_t* own;    // how many slots of a list hold its own rows; replicas come after them
    SignBlocks added_blocks{};
    Graph graph{};
};

// Rotated points, in the forms that signs and records are compared with.
class SignQueries {
  public:
    SignQueries(const Isa& isa, size_t size, size_t stride, size_t room);
    void set(size_t query, const float* point, float tail_term);
    void prefetch_table(size_t query) const;
    void prefetch_words(size_t query) const;

    // Make a probe's scores `margin` deviations lower than its estimates in one list.
    void aim(Probe& probe, size_t query, float to_centroid, float margin, float threshold) const;
    Words words_of(size_t query) const;
    // Put into the tile at least the `wanted` nearest centroids of `count` queries.
    void find_centroids(const Centroids& centroids, size_t first, size_t count, size_t wanted,
                        Tile& tile);

  private:
    struct Scales {
        float squared;     // |point|^2
        float tail_term;   // which is added to every score
        float step, unit;  // of the words, and of the table
    };

    const Isa& isa;
    const size_t stride;
    Buffer<int16_t> words;
    Buffer<uint8_t> tables;
    Buffer<Scales> scales;
    Buffer<float> kept_scores;
    Buffer<int32_t> kept_rows;
};

// Candidates are refined in two steps, of which the first sets a threshold for the second. Returns
// a score that a few more than `wanted` lie under, or infinity if the candidates are too few for
// that to pay. `spare` needs the room that the scores have.
float pilot_limit(const Isa& isa, float* scores, size_t count, size_t wanted, float* spare);

class SignSweep : public Sweep {
  public:
    // Rotates the queries that `numbers` names, and finds the `horizon` nearest lists of each.
    SignSweep(const Isa& isa, const SignLists& lists, const Matrix& queries, const size_t* numbers,
              size_t size, size_t horizon, float margin);

    SignQueries points;

  private:
    SignBlocks blocks_of(const Visit& visit) const;
    void score_centroids(size_t first, size_t count, size_t wanted) override;
    void scan(const Visit* visits, size_t count, size_t available) override;

    const SignLists& lists;
    const float margin;
};

// Write the point that a record stands for. Returns its tail term.
float read_record(const Isa& isa, const Records& records, size_t number, float* point);
// A record as a point to compare others with. `words` needs room for its coordinates.
Words words_of_record(const Records& records, size_t number, int16_t* words);
void prefetch_record(const Records& records, size_t number);

// Write the records of stored rows.
void record_rows(Machine machine, const Space& space, const Rotation& rotation, const Matrix& rows,
                 int8_t* records);
// Write the records of points that are rotated already.
void record_points(Machine machine, const float* points, size_t count, size_t stride,
                   int8_t* records);

// Code the residual of each slot's row from its block's centroid. Empty slots have row -1.
void encode_signs(Machine machine, const Records& records, const Records& centroids,
                  const int32_t* centroid_of_block, const int32_t* rows, size_t blocks,
                  uint8_t* bits, SignTerms* terms);

// Find about the `count` nearest centroids of each record, with their squared distances.
void nearest_centroids(Machine machine, const Centroids& centroids, const Records& records,
                       size_t count, int32_t* lists, float* squared);

}  // namespace knn
