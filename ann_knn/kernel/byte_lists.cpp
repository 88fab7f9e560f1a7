// Points to codes.
#include <cmath>
#include <cstring>

#include "byte_lists.hpp"

namespace knn {

double Projection::error() const {
    const double roundings =
        basis ? std::sqrt(double(stride)) * double(PANEL + width / PANEL + 4) : 2;
    return roundings * 0x1p-24;
}

void Projection::apply(const Isa& isa, const float* points, const double* squares, size_t count,
                       float* out, float* tails) const {
    if (basis) isa.project(points, count, width, basis, stride, out);
    for (size_t i = 0; i < count; ++i, out += stride) {
        tails[i] = 0;
        if (!basis) {
            std::fill(std::copy_n(points + i * width, width, out), out + stride, 0.0f);
            continue;
        }
        double kept[4] = {};
        for (size_t j = 0; j < stride; j += 4) {
            for (size_t lane = 0; lane < 4; ++lane)
                kept[lane] += double(out[j + lane]) * out[j + lane];
        }
        const double rest =
            squares[i] * (1 + 3 * error()) - (kept[0] + kept[1] + kept[2] + kept[3]);
        tails[i] = float(std::sqrt(std::clamp(rest, 0.0, 1e36)));
    }
}

void project(Machine machine, const Space& space, const Projection& projection, const Matrix& rows,
             float* out, float* tails) {
    parallel(rows.rows, 256, 1024, machine.threads, [&](size_t first, size_t last) {
        Placer placer(machine.isa, space, rows);
        Buffer<float> points(TILE * space.width);
        for (size_t at = first; at < last; at += TILE) {
            const size_t size = std::min(TILE, last - at);
            double squares[TILE];
            for (size_t i = 0; i < size; ++i) {
                squares[i] = placer.row(at + i, points + i * space.width);
            }
            projection.apply(machine.isa, points, squares, size, out + at * projection.stride,
                             tails + at);
        }
    });
}

float encode(Machine machine, const float* points, const float* tails, size_t stride,
             const float* centroids, const int32_t* centroid_of_block, const int32_t* rows,
             size_t blocks, size_t groups, int8_t* codes, Terms* terms, int32_t* starts) {
    std::vector<float> rounding(blocks + 1);
    parallel(blocks, 64, 256, machine.threads, [&](size_t first, size_t last) {
        std::vector<uint8_t> code(stride);
        for (size_t slot = first * BLOCK; slot < last * BLOCK; ++slot) {
            const size_t block = slot / BLOCK, lane = slot % BLOCK, row = size_t(rows[slot]);
            Quantised residual{0, HUGE_VALF, 0};
            float tail = 0;
            if (rows[slot] < 0) {
                std::fill(code.begin(), code.end(), 0);
            } else {
                const float* centroid = centroids + size_t(centroid_of_block[block]) * stride;
                residual = machine.isa.quantise(points + row * stride, centroid, stride, ROW_LIMIT,
                                                0, true, code.data());
                tail = tails[row];
            }
            terms[block].bias[lane] = residual.squared + tail * tail;
            terms[block].step[lane] = residual.step;
            terms[block].tail[lane] = tail;
            starts[slot] = 0;
            for (size_t i = 0; i < groups * GROUP; ++i)
                starts[slot] -= QUERY_SHIFT * int8_t(code[i]);
            for (size_t group = 0; group < groups; ++group) {
                int8_t* to = codes + ((block * groups + group) * BLOCK + lane) * GROUP;
                std::memcpy(to, &code[group * GROUP], GROUP);
            }
            if (residual.step > 0) {
                rounding[block] = std::max(rounding[block], residual.error / residual.step);
            }
        }
    });
    return *std::max_element(rounding.begin(), rounding.end());
}

}  // namespace knn
