// The routines that are compiled once for each instruction set, and chosen at run time.
#pragma once

#include <cstddef>
#include <cstdint>

namespace knn {

using std::size_t;

constexpr size_t BLOCK = 16;   // rows that are scored together; float rows are padded to it too
constexpr size_t GROUP = 4;    // a row's coordinates that lie side by side
constexpr size_t TILE = 4;     // queries that share one pass over a list
constexpr size_t AHEAD = 4;    // stored rows on their way from memory while one is measured
constexpr size_t PANEL = 128;  // terms that a projection sums at a stretch, which bounds its error

// Codes are no longer than this, so a dot product fits in 16 bits: 181 * 181 < 32768.
constexpr float LONGEST_CODE = 181;
constexpr int ROW_LIMIT = 127;
// Query codes are shifted into 1..127: unsigned for x86, and no pair of products saturates.
constexpr int QUERY_LIMIT = 63, QUERY_SHIFT = 64;
constexpr double FARTHEST = 1e15;  // as in data/geometry.py

enum class Metric { cosine, euclidean, manhattan, dot };
enum class Type { u8, f32, f64 };

struct Matrix {
    const void* data;
    Type type;
    size_t rows, columns;

    void prefetch(size_t row) const;
};

// What a block's rows add to their scores. Empty slots have an infinite bias.
struct Terms {
    float bias[BLOCK];  // |residual|^2 + tail^2
    float step[BLOCK];  // residual = step * code, nearly
    float tail[BLOCK];  // the length of what the projection discarded
};

struct Blocks {
    const int8_t* codes;    // [block][group][BLOCK][GROUP]
    const Terms* terms;     // [block]
    const int32_t* starts;  // [block][BLOCK]: -QUERY_SHIFT * the code's sum, to undo the shift
    size_t count, groups;
    const int8_t* next = nullptr;  // the codes that will be scanned after these, to prefetch

    Blocks slice(size_t first, size_t size) const;
};

// One query against one list:
// score = constant + bias + step * (per_dot * dot + per_step) + per_tail * tail
struct Probe {
    const uint8_t* code;
    float constant, per_dot, per_step, per_tail;
    float threshold;
    // Those that score under the threshold. Both need room for BLOCK more than the list holds.
    float* scores;
    int32_t* slots;
    size_t found;
};

struct Scored {
    float score;
    int32_t id;
};

struct Quantised {
    float step, squared, error;  // the last two: |residual|^2 and |residual - step * code|
};

// A query, ready for true distances.
struct Query {
    double* values;
    int16_t* bytes;  // the same values, if `is_bytes`: pixels are compared in integers
    bool is_bytes;
    double norm;
};

struct Isa {
    const char* name;
    // Fill `query` from a row. Bytes are tried only if `query.bytes` is set.
    void (*load)(const Matrix& from, size_t row, Query& query);
    // out = values * weight - centre, times scale. Returns |out|^2.
    double (*shift)(const double* values, double weight, const double* centre, double scale,
                    size_t size, float* out);
    // Up to TILE rows of `width`, onto a basis laid out as [stride / BLOCK][width][BLOCK].
    void (*project)(const float* rows, size_t count, size_t width, const float* basis,
                    size_t stride, float* out);
    // Round point - centroid to integers within `limit`, and add `shift`.
    Quantised (*quantise)(const float* point, const float* centroid, size_t stride, int limit,
                          int shift, bool with_error, uint8_t* code);
    void (*scan)(const Blocks& list, Probe* probes, size_t count);
    // Keep the lowest scores, between `least` and `most` of them, in their order. Returns a
    // threshold that no kept score exceeds. Needs room for BLOCK more than `count`.
    float (*cut)(float* scores, int32_t* ids, size_t& count, size_t least, size_t most);
    // Sort in quadratic time, which is the least for a few. Needs room for BLOCK more scores.
    void (*sort)(float* scores, const int32_t* ids, size_t count, Scored* sorted);
    // Float64 distances to the given rows.
    void (*measure)(Metric metric, const Query& query, const Matrix& data, const int32_t* rows,
                    size_t count, double* out);
};

extern const Isa portable, avx2, avx512, neon;

// Those that this processor runs, the fastest first and then null.
const Isa* const* supported();

}  // namespace knn
