// Points to codes.
#include <cmath>
#include <cstring>

#include "lists.hpp"

namespace knn {

PointDistances::PointDistances(const Space& space, const Query& query, size_t columns) {
    if (space.metric == Metric::euclidean) {
        is_squared = false;
        factor = space.scale;
    } else if (space.metric == Metric::dot) {
        double along_centre = 0;
        for (size_t i = 0; i < columns; ++i) along_centre += query.values[i] * space.centre[i];
        factor = query.norm > 0 ? 2 * space.scale / query.norm : 0;
        offset = 2 + factor * along_centre;
    }
}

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

void project(Machine machine, const Projection& projection, const float* points, size_t count,
             float* out, float* tails) {
    const size_t width = projection.width;
    const Matrix matrix{points, Type::f32, count, width};
    parallel(count, 256, 1024, machine.threads, [&](size_t first, size_t last) {
        Buffer<double> values(width);
        Query point{values, nullptr, false, 0};
        for (size_t at = first; at < last; at += TILE) {
            const size_t size = std::min(TILE, last - at);
            double squares[TILE];
            for (size_t i = 0; i < size; ++i) {
                machine.isa.load(matrix, at + i, point);
                squares[i] = point.norm * point.norm;
            }
            projection.apply(machine.isa, points + at * width, squares, size,
                             out + at * projection.stride, tails + at);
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
