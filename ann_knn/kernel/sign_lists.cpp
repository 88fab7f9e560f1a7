// Rows to records, and records to signs.
#include "sign_lists.hpp"

#include <cmath>
#include <cstring>

namespace knn {
namespace {

size_t record_size(size_t stride) { return stride + sizeof(Records::Footer); }

void write_record(const Isa& isa, const float* point, size_t stride, float tail_term,
                  int16_t* words, int8_t* record) {
    const Rounded rounded = isa.round(point, stride, ROW_LIMIT, words);
    std::copy_n(words, stride, record);
    const Records::Footer footer{rounded.step, rounded.squared + tail_term};
    std::memcpy(record + stride, &footer, sizeof footer);
}

}  // namespace

float read_record(const Isa& isa, const Records& records, size_t number, float* point) {
    const int8_t* record = records.bytes + number * record_size(records.stride);
    Records::Footer footer;
    std::memcpy(&footer, record + records.stride, sizeof footer);
    return std::max(footer.bias - isa.unpack(record, records.stride, footer.step, point), 0.0f);
}

Words words_of_record(const Records& records, size_t number, int16_t* __restrict words) {
    const int8_t* __restrict record = records.bytes + number * record_size(records.stride);
    Records::Footer footer;
    std::memcpy(&footer, record + records.stride, sizeof footer);
    std::copy_n(record, records.stride, words);
    return {words, footer.bias, -2 * footer.step};
}

void prefetch_record(const Records& records, size_t number) {
    Matrix{records.bytes, Type::u8, records.count, record_size(records.stride)}.prefetch(number);
}

Rotator::Rotator(const Isa& isa, const Rotation& rotation, size_t width)
    : point(std::max(width, rotation.basis.stride)),
      rotated(2 * rotation.stride),
      isa(isa),
      rotation(rotation),
      width(width),
      words(rotation.basis.stride) {}

float Rotator::apply(double squared) {
    const Records& basis = rotation.basis;
    float tail = 0;
    if (basis.count) {
        std::fill(point + width, point + std::max(width, basis.stride), 0.0f);
        const float step = isa.round(point, basis.stride, WORD_LIMIT, words).step;
        isa.refine({words, 0, step}, basis, nullptr, basis.count, IN_CACHE, rotated);
        for (size_t i = 0; i < basis.count; ++i) squared -= double(rotated[i]) * rotated[i];
        tail = float(std::clamp(squared, 0.0, 1e36));
    } else {
        std::copy_n(&point[0], width, &rotated[0]);
    }
    std::fill(rotated + (basis.count ? basis.count : width), rotated + rotation.stride, 0.0f);
    isa.mix(rotated, rotation.stride, rotation.signs, rotation.passes);
    return (1 - TAIL_COSINE) * tail;  // near neighbours' tails have about the same length
}

void record_rows(Machine machine, const Space& space, const Rotation& rotation, const Matrix& rows,
                 int8_t* records) {
    const size_t stride = rotation.stride;
    parallel(rows.rows, 256, 4096, machine.threads, [&](size_t first, size_t last) {
        Placer placer(machine.isa, space, rows);
        Rotator rotator(machine.isa, rotation, space.width);
        Buffer<int16_t> words(stride);
        for (size_t row = first; row < last; ++row) {
            if (row + 1 < last) rows.prefetch(row + 1);
            const float tail_term = rotator.apply(placer.row(row, rotator.point));
            write_record(machine.isa, rotator.rotated, stride, tail_term, words,
                         records + row * record_size(stride));
        }
    });
}

void record_points(Machine machine, const float* points, size_t count, size_t stride,
                   int8_t* records) {
    Buffer<int16_t> words(stride);
    for (size_t i = 0; i < count; ++i) {
        write_record(machine.isa, points + i * stride, stride, 0, words,
                     records + i * record_size(stride));
    }
}

void encode_signs(Machine machine, const Records& records, const Records& centroids,
                  const int32_t* centroid_of_block, const int32_t* rows, size_t blocks,
                  uint8_t* bits, SignTerms* terms) {
    const Isa& isa = machine.isa;
    const size_t stride = records.stride, block_size = stride / 8 * SIGN_BLOCK;
    parallel(blocks, 32, 256, machine.threads, [&](size_t first, size_t last) {
        Buffer<float> point(stride), centroid(stride);
        for (size_t block = first; block < last; ++block) {
            read_record(isa, centroids, size_t(centroid_of_block[block]), centroid);
            std::fill_n(bits + block * block_size, block_size, 0);
            for (size_t lane = 0; lane < SIGN_BLOCK; ++lane) {
                const size_t slot = block * SIGN_BLOCK + lane;
                if (slot + AHEAD < last * SIGN_BLOCK && rows[slot + AHEAD] >= 0) {
                    prefetch_record(records, size_t(rows[slot + AHEAD]));
                }
                terms[block].bias[lane] = HUGE_VALF;
                terms[block].step[lane] = 0;
                if (rows[slot] < 0) continue;
                const float tail_term = read_record(isa, records, size_t(rows[slot]), point);
                uint8_t* column = bits + block * block_size + lane % 16 * 2 + lane / 16;
                const Signed residual = isa.sign(point, centroid, stride, column);
                const float step = residual.absolute > 0 ? residual.squared / residual.absolute : 0;
                terms[block].bias[lane] = residual.squared + 2 * step * residual.along + tail_term;
                terms[block].step[lane] = step;
            }
        }
    });
}

void nearest_centroids(Machine machine, const Centroids& centroids, const Records& records,
                       size_t count, int32_t* lists, float* squared) {
    const Isa& isa = machine.isa;
    parallel(records.count, 64, 4096, machine.threads, [&](size_t first, size_t last) {
        Tile tile(centroids.records.count);
        SignQueries queries(isa, TILE, records.stride, tile.room);
        Buffer<float> point(records.stride);
        std::vector<Scored> sorted(count);
        for (size_t at = first; at < last; at += TILE) {
            const size_t size = std::min(TILE, last - at);
            for (size_t i = 0; i < size; ++i) {
                read_record(isa, records, at + i, point);
                queries.set(i, point, 0);
            }
            queries.find_centroids(centroids, 0, size, count, tile);
            for (size_t i = 0; i < size; ++i) {
                // Any list will do for a row that is too far out to be scored.
                for (size_t n = 0; n < count; ++n) sorted[n] = {0, int32_t(n)};
                if (tile[i].found >= count) sort_nearest(isa, tile[i], count, sorted.data());
                for (size_t n = 0; n < count; ++n) {
                    lists[(at + i) * count + n] = sorted[n].id;
                    squared[(at + i) * count + n] = std::max(sorted[n].score, 0.0f);
                }
            }
        }
    });
}

}  // namespace knn
