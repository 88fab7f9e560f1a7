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
constexpr size_t SIGN_BLOCK = 32;  // rows whose signs are scored together
constexpr int TABLE_LIMIT = 15;    // table entries lie in 0..30, so that eight fit in a byte
constexpr size_t TABLE_RUN = 4;    // the bytes of signs that take those eight look-ups
// A record's dot product with a query's words fits in 32 bits, and a sum of entries in 16.
constexpr int WORD_LIMIT = 2047;
constexpr size_t WIDEST_RECORD = 8192;

constexpr size_t GRAM_TILE = 3;  // points a side, whose nine sums fit in the registers

constexpr size_t IN_CACHE = SIZE_MAX;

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

// Points that are each rounded to 8 bits and stored whole, so that any one is quick to read.
struct Records {
    struct Footer {
        float step;  // point = step * code, nearly
        float bias;  // |step * code|^2, and a share of the tail's square
    };
    const int8_t* bytes;  // [record][stride + sizeof(Footer)]
    size_t count, stride;
    const int8_t* added = nullptr;  // the records from number `count` on
};

// Points at 4 bits a coordinate, all on one scale. Of every 64 coordinates, the first 32 lie in the
// low halves of 32 bytes and the others in the high halves.
struct Nibbles {
    const uint8_t* bytes = nullptr;  // [row][size]
    size_t count = 0, size = 0;
    float unit = 0;                  // what 1 is among the levels
    const uint8_t* added = nullptr;  // the rows from number `count` on
};
constexpr size_t NIBBLE_RUN = 32;
// What a nibble stands for: Max's (1960) quantiser for a normal variable of this deviation.
constexpr float LEVEL_DEVIATION = 12;
constexpr int8_t LEVELS[16] = {-33, -25, -19, -15, -11, -8, -5, -2, 1, 4, 7, 11, 15, 19, 25, 33};
constexpr int LEVEL_LIMIT = 127 - 33;  // of a point to compare, so that differences fit in a byte

// A point that is compared with records: score = constant + bias + per_dot * step * (words . code).
struct Words {
    const int16_t* words;
    float constant, per_dot;
};

// What a block's rows add to the scores of their signs. Empty slots have an infinite bias.
struct SignTerms {
    float bias[SIGN_BLOCK];  // |residual|^2 + 2 * step * (centroid . signs), and the tail's share
    float step[SIGN_BLOCK];  // step * signs has the residual's dot products, on average
};

struct SignBlocks {
    const uint8_t* bits;  // [block][stride / 8][SIGN_BLOCK], with rows i and i + 16 side by side
    const SignTerms* terms;
    const int32_t* rows;  // [block][SIGN_BLOCK]
    size_t count, stride;

    SignBlocks slice(size_t first, size_t size) const;
};

// One query against one list:
// score = constant + bias + step * (per_dot * dot + per_step) + per_tail * tail
struct Probe {
    const uint8_t* code;  // or, against signs, a table of 16 entries for every 4 coordinates
    float constant, per_dot, per_step, per_tail;
    float threshold;
    // Those that score under the threshold. Both need room for BLOCK more than the list holds.
    float* scores;
    int32_t* ids;
    size_t found;
};

struct Scored {
    float score;
    int32_t id;
};

struct Quantised {
    float step, squared, error;  // the last two: |residual|^2 and |residual - step * code|
};

struct Rounded {
    float step, squared;  // the latter is |step * integers|^2
};

struct Signed {
    float squared, absolute, along;  // |residual|^2, residual . signs and centroid . signs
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
    // Reports slots of the list.
    void (*scan)(const Blocks& list, Probe* probes, size_t count);

    // Rotate at random: each of `passes` mixes the halves of `point`, under stride / 2 signs.
    // `point` needs room for twice its length.
    void (*mix)(float* point, size_t stride, const float* signs, size_t passes);
    // Round to integers within `limit`.
    Rounded (*round)(const float* point, size_t stride, int limit, int16_t* words);
    // point = step * code. Returns |point|^2.
    float (*unpack)(const int8_t* code, size_t stride, float step, float* point);
    // Score the given records, or else the first ones. `out` needs room for TILE more. So many more
    // rows are `coming`, whose records it starts to fetch; or all are `IN_CACHE`.
    void (*refine)(const Words& point, const Records& records, const int32_t* rows, size_t count,
                   size_t coming, float* out);
    // The squared distances from a point's levels to some rows'. It starts to fetch the rows that
    // are `coming` after those. `out` needs room for TILE more.
    void (*measure_nibbles)(const int8_t* point, const Nibbles& nibbles, const int32_t* rows,
                            size_t count, size_t coming, float* out);
    // The signs of point - centroid, a byte for 8 coordinates, SIGN_BLOCK bytes apart.
    Signed (*sign)(const float* point, const float* centroid, size_t stride, uint8_t* bits);
    // Tabulate every 4 coordinates' products with signs. Returns what one unit of an entry is.
    float (*tabulate)(const float* point, size_t stride, uint8_t* table);
    // Reports rows. It prefetches the start of the `next` list.
    void (*scan_signs)(const SignBlocks& list, const SignBlocks& next, Probe* probes, size_t count);

    // Copy out the scores from `low` to under `high`. Both sides need room for BLOCK more.
    size_t (*between)(float* scores, const int32_t* ids, size_t count, float low, float high,
                      float* to_scores, int32_t* to_ids);
    // Keep the lowest scores, between `least` and `most` of them, in their order. Returns a
    // threshold that no kept score exceeds. Needs room for BLOCK more than `count`.
    float (*cut)(float* scores, int32_t* ids, size_t& count, size_t least, size_t most);
    // The score at this place from the lowest, counting from 1. Needs room for BLOCK more.
    float (*select)(float* scores, size_t count, size_t place);
    // Split the scores into `groups`, a multiple of BLOCK, and write the lowest of each.
    void (*minima)(float* scores, size_t count, size_t groups, float* lowest);
    // The place of the first lowest score. Needs room for BLOCK more.
    size_t (*find_lowest)(float* scores, size_t count);
    // Keep the `size` lowest of these scores and of the sorted ones, which need room for BLOCK
    // more.
    void (*insert_sorted)(float* sorted, size_t size, const float* scores, size_t count);
    // Sort in quadratic time, which is the least for a few. Needs room for BLOCK more scores.
    void (*sort)(float* scores, const int32_t* ids, size_t count, Scored* sorted);
    // Float64 distances to the given rows.
    void (*measure)(Metric metric, const Query& query, const Matrix& data, const int32_t* rows,
                    size_t count, double* out);

    // Write (row - query) * scale for some rows, `stride` apart. `out` needs room for one more.
    void (*offsets)(const Matrix& data, const int64_t* rows, size_t count, const double* query,
                    bool normalizes, double scale, size_t stride, float* out);
    // Write the upper triangle of the points' products, in lines of `width`. Both need room for a
    // multiple of GRAM_TILE points.
    void (*gram)(const float* points, size_t count, size_t stride, size_t width, float* out);
    // Solve matrix * solution = 1, given the upper triangle of a positive definite matrix.
    void (*solve)(float* matrix, size_t count, size_t width, float* solution);
};

extern const Isa portable, avx2, avx512, neon;

// Those that this processor runs, the fastest first and then null.
const Isa* const* supported();

}  // namespace knn
