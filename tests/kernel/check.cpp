// The kernel with no Python, so that it can run under qemu and the sanitizers.
// Usage: check NAME, where NAME is the instruction set that this processor should get.
#include "check.hpp"

#include "brute_force.hpp"
#include "byte_lists.hpp"

namespace {

size_t padded(size_t size) { return (size + BLOCK - 1) / BLOCK * BLOCK; }

struct Coded {
    vector<int8_t> codes;
    vector<Terms> terms;
    vector<int32_t> starts;
    Blocks blocks;
    float rounding;

    Coded(const Isa& isa, const vector<float>& points, const vector<float>& tails, size_t stride,
          const vector<float>& centroids, const vector<int32_t>& lists, const vector<int32_t>& rows)
        : codes(rows.size() * stride),
          terms(lists.size()),
          starts(rows.size()),
          blocks{codes.data(), terms.data(), starts.data(), lists.size(), stride / GROUP} {
        rounding = encode({isa, 2}, points.data(), tails.data(), stride, centroids.data(),
                          lists.data(), rows.data(), blocks.count, blocks.groups, codes.data(),
                          terms.data(), starts.data());
    }
};

// Rows along and against the query give the largest products, which 16-bit sums must survive.
void dots_are_exact(const Isa& isa, size_t stride) {
    const size_t count = 7 * BLOCK;
    vector<float> points(count * stride), origin(stride);
    for (size_t i = 0; i < points.size(); ++i) {
        const size_t row = i / stride;
        points[i] = row == 0 ? 1 : row == 1 ? -1 : row == 2 ? float(i % stride < 2) : gauss();
    }
    vector<int32_t> rows(count);
    std::iota(rows.begin(), rows.end(), 0);
    Coded coded(isa, points, vector<float>(count), stride, origin, vector<int32_t>(7), rows);
    for (Terms& terms : coded.terms) {
        std::fill_n(terms.bias, BLOCK, 0);
        std::fill_n(terms.step, BLOCK, 1);
    }
    vector<uint8_t> codes(TILE * stride);
    vector<float> scores(TILE * (count + BLOCK));
    vector<int32_t> slots(scores.size());
    for (size_t size = 1; size <= TILE; ++size) {
        Probe probes[TILE];
        for (size_t q = 0; q < size; ++q) {
            isa.quantise(&points[q * stride], origin.data(), stride, QUERY_LIMIT, QUERY_SHIFT,
                         false, &codes[q * stride]);
            probes[q] = {
                &codes[q * stride],          0, 1, 0, 0, HUGE_VALF, &scores[q * (count + BLOCK)],
                &slots[q * (count + BLOCK)], 0};
        }
        isa.scan(coded.blocks, probes, size);
        for (size_t q = 0; q < size; ++q) {
            expect(probes[q].found == count, isa, "an infinite threshold keeps every row");
            for (size_t row = 0; row < count; ++row) {
                int dot = 0;
                for (size_t i = 0; i < stride; ++i) {
                    const size_t at = row / BLOCK * BLOCK * stride +
                                      (i / GROUP * BLOCK + row % BLOCK) * GROUP + i % GROUP;
                    dot += coded.codes[at] * (probes[q].code[i] - QUERY_SHIFT);
                }
                expect(probes[q].scores[row] == float(dot) && probes[q].ids[row] == int32_t(row),
                       isa, "dot product");
            }
        }
    }
}

void cut_keeps_the_lowest(const Isa& isa, size_t count, size_t keep, float grain) {
    vector<float> scores(count + BLOCK);
    vector<int32_t> ids(count + BLOCK);
    for (float& score : scores) score = std::round(gauss() / grain);
    std::iota(ids.begin(), ids.end(), 0);
    vector<int32_t> expected(ids.begin(), ids.end() - BLOCK);
    std::stable_sort(expected.begin(), expected.end(),
                     [&](auto a, auto b) { return scores[a] < scores[b]; });
    expected.resize(std::min(keep, count));
    std::sort(expected.begin(), expected.end());
    isa.cut(scores.data(), ids.data(), count, keep, keep);
    ids.resize(count);
    expect(ids == expected, isa, "cut");
}

// Small whole numbers make every score exact, and many of them equal.
void products_find_the_lowest(const Isa& isa, size_t count, size_t width, bool with_norms) {
    const size_t asked = 2 * TILE + 3, k = 20;
    vector<float> values((count + asked) * width), scores(asked * k);
    for (float& value : values) value = std::round(2 * gauss());
    const float* queries = &values[count * width];
    vector<int64_t> rows(asked * k);
    brute_force({isa, 2}, {values.data(), count, width}, {queries, asked, width}, with_norms, k,
                rows.data(), scores.data());
    for (size_t q = 0; q < asked; ++q) {
        vector<std::pair<float, int64_t>> all(k, {HUGE_VALF, -1});
        for (size_t row = 0; row < count; ++row) {
            float score = 0;
            for (size_t i = 0; i < width; ++i) {
                const float value = values[row * width + i], query = queries[q * width + i];
                score += with_norms ? value * (value - 2 * query) : -value * query;
            }
            all.push_back({score, row});
        }
        std::sort(all.begin(), all.end());
        for (size_t i = 0; i < k; ++i) {
            expect(all[i] == std::pair{scores[q * k + i], rows[q * k + i]}, isa, "brute force");
        }
    }
}

struct Signs {
    vector<uint8_t> bits;
    vector<SignTerms> terms;
    vector<int32_t> rows;
    SignBlocks blocks;

    Signs(const Isa& isa, const Records& records, const Records& centroids,
          const vector<int32_t>& lists, const vector<int32_t>& slots)
        : bits(slots.size() * records.stride / 8),
          terms(lists.size()),
          rows(slots),
          blocks{bits.data(), terms.data(), rows.data(), lists.size(), records.stride} {
        encode_signs({isa, 2}, records, centroids, lists.data(), rows.data(), lists.size(),
                     bits.data(), terms.data());
        std::replace(rows.begin(), rows.end(), -1, 0);
    }
};

// Rows along and against a constant query give the largest sums, which must not overflow.
void signs_and_records_are_exact(const Isa& isa, size_t stride) {
    const size_t count = 3 * SIGN_BLOCK, room = count + BLOCK;
    vector<float> points(count * stride);
    for (size_t i = 0; i < points.size(); ++i) {
        points[i] = i / stride == 0 ? 1 : i / stride == 1 ? -1 : gauss();
    }
    vector<int32_t> rows(count), found(TILE * room);
    std::iota(rows.rbegin(), rows.rend(), 0);
    Recorded recorded(isa, points, stride), origin(1, stride);
    Signs signs(isa, recorded.records, origin.records, vector<int32_t>(3), rows);
    for (SignTerms& terms : signs.terms) {
        std::fill_n(terms.bias, SIGN_BLOCK, 0);
        std::fill_n(terms.step, SIGN_BLOCK, 1);
    }
    vector<uint8_t> tables(TILE * 4 * stride);
    vector<float> scores(TILE * room);
    for (size_t size = 1; size <= TILE; ++size) {
        Probe probes[TILE];
        float units[TILE];
        for (size_t q = 0; q < size; ++q) {
            uint8_t* table = &tables[q * 4 * stride];
            units[q] = isa.tabulate(&points[q * stride], stride, table);
            probes[q] = {table, 0, 1, 0, 0, HUGE_VALF, &scores[q * room], &found[q * room], 0};
        }
        isa.scan_signs(signs.blocks, signs.blocks, probes, size);
        for (size_t at = 0; at < size * count; ++at) {
            const size_t q = at / count, slot = at % count;
            int sum = 0;
            for (size_t group = 0; group < stride / 4; ++group) {
                size_t entry = 0;
                double product = 0;
                for (size_t i = 0; i < 4; ++i) {
                    const bool is_negative = recorded.code(size_t(rows[slot]))[4 * group + i] < 0;
                    entry |= is_negative ? 1 << i : 0;
                    product += (is_negative ? -1 : 1) * points[q * stride + 4 * group + i];
                }
                const int value = probes[q].code[16 * group + entry];
                expect(std::abs(product / units[q] + TABLE_LIMIT - value) < 0.501, isa, "a table");
                sum += value;
            }
            expect(probes[q].scores[slot] == float(sum) && probes[q].ids[slot] == rows[slot], isa,
                   "a sum of entries");
        }
    }

    vector<int16_t> words(stride);
    const Rounded query = isa.round(points.data(), stride, WORD_LIMIT, words.data());
    isa.refine({words.data(), query.squared, -2 * query.step}, recorded.records, &rows[1],
               count - 1, 0, scores.data());
    for (size_t slot = 1; slot < count; ++slot) {
        double squared = 0;
        for (size_t i = 0; i < stride; ++i) {
            squared += std::pow(points[i] - recorded.at(size_t(rows[slot]), i), 2);
        }
        expect(std::abs(scores[slot - 1] - squared) < 1e-4 * double(stride), isa, "a record");
    }
}

// The rows of lists that each hold a hundred, and then copies of the next twenty.
vector<int32_t> overlapping_rows(size_t lists) {
    vector<int32_t> rows;
    for (size_t slot = 0; slot < 128 * lists; ++slot) {
        const size_t list = slot / 128, i = slot % 128;
        rows.push_back(i < 120 ? int32_t((100 * list + i) % (100 * lists)) : -1);
    }
    return rows;
}

// Search all the lists of a first stage, with wide margins.
void search_by_signs(const Isa& isa, const Lists& shape, bool projected, const Matrix& queries,
                     const Answers& answers) {
    const auto whole = [](size_t size) {
        return (size + SIGN_BLOCK - 1) / SIGN_BLOCK * SIGN_BLOCK;
    };
    const size_t width = whole(shape.space.width), kept = projected ? 80 : 0, passes = 9,
                 stride = projected ? whole(kept) : width;
    vector<float> directions(kept * width), flips(passes * stride / 2);
    for (size_t i = 0; i < kept; ++i) directions[i * width + i] = 1;
    for (float& flip : flips) flip = std::copysign(1.0f, gauss());
    Recorded basis(isa, directions, width), rows(shape.data.rows, stride), origin(1, stride);
    for (size_t i = 0; i < kept; ++i) std::fill_n(basis.code(i) + width + 4, 4, 0);  // the bias
    const Rotation rotation{basis.records, flips.data(), passes, stride};
    record_rows({isa, 2}, shape.space, rotation, shape.data, rows.bytes.data());

    const Records centres{rows.bytes.data(), shape.count, stride};
    vector<int32_t> list_of_block, first{0}, numbers(SIGN_BLOCK, -1);
    for (size_t list = 0; list < shape.count; ++list) {
        list_of_block.resize(4 * (list + 1), numbers[list] = int32_t(list));
        first.push_back(int32_t(list_of_block.size()));
    }
    const vector<int32_t> own(shape.count, 100);
    const Signs coarse(isa, centres, origin.records, {0}, numbers);
    const Signs fine(isa, rows.records, centres, list_of_block, overlapping_rows(shape.count));
    const SignLists lists{shape,        rotation,    {centres, coarse.blocks},
                          rows.records, fine.blocks, first.data(),
                          own.data()};
    search({isa, 2}, lists, queries,
           {0, 1e9, 1, projected ? 2 : shape.count, 1, Fallback::all_lists},
           {answers.k + 1, 6, shape.data.rows, true, 6}, nullptr, answers);

    const auto all = std::make_unique<bool[]>(shape.data.rows);
    std::fill_n(all.get(), shape.data.rows, true);
    vector<int64_t> by_records(queries.rows * answers.k);
    search({isa, 2}, lists, queries, {0, 1e9, 1, 1, 1, Fallback::allowed_records},
           {answers.k + 1, 6, shape.data.rows, true, 6}, all.get(),
           {by_records.data(), answers.distances, answers.k});
    expect(std::equal(by_records.begin(), by_records.end(), answers.rows), isa, "records alone");

    vector<int32_t> nearest(2 * shape.count);
    vector<float> squared(nearest.size());
    nearest_centroids({isa, 2}, lists.centroids, centres, 2, nearest.data(), squared.data());
    for (size_t list = 0; list < shape.count; ++list) {
        expect(nearest[2 * list] == int32_t(list), isa, "a centroid is its own nearest");
    }
}

template <class Stored>
void searches_match_brute_force(const Isa& isa, size_t columns, bool projected) {
    const size_t count = 500, asked = 21, lists = 5, k = 7,
                 stride = projected ? 80 : padded(columns);
    vector<Stored> data((count + asked) * columns);
    for (size_t i = 0; i < data.size(); ++i) {
        data[i] = Stored(std::clamp(100 + gauss() * (i % columns < 6 ? 30 : 2), 0.0f, 255.0f));
    }
    const Type type = sizeof(Stored) == 1 ? Type::u8 : sizeof(Stored) == 4 ? Type::f32 : Type::f64;
    const Matrix stored{data.data(), type, count, columns},
        queries{&data[count * columns], type, asked, columns};

    vector<float> basis(stride * columns), points(count * stride), tails(count);
    for (size_t i = 0; projected && i < stride; ++i)
        basis[(i / BLOCK * columns + i) * BLOCK + i % BLOCK] = 1;
    const vector<double> centre(columns, 100);
    const Lists shape{stored, {Metric::euclidean, centre.data(), 1, columns}, lists, 128};
    const Projection projection{projected ? basis.data() : nullptr, columns, stride};
    project({isa, 2}, shape.space, projection, stored, points.data(), tails.data());

    // Any partition is valid.
    const vector<float> centroids(points.begin(), points.begin() + std::ptrdiff_t(lists * stride));
    const vector<int32_t> rows = overlapping_rows(lists);
    vector<int32_t> list_of_block, first, own(lists, 100), filled(lists, 120), numbers(BLOCK, -1);
    for (size_t list = 0; list < lists; ++list) {
        first.push_back(int32_t(list_of_block.size()));
        list_of_block.resize(8 * (list + 1), numbers[list] = int32_t(list));
    }
    const Coded fine(isa, points, tails, stride, centroids, list_of_block, rows);
    const Coded coarse(isa, centroids, vector<float>(lists), stride, vector<float>(stride), {0},
                       numbers);
    const ByteLists index{shape,         projection,  centroids.data(), coarse.blocks,
                          fine.blocks,   rows.data(), first.data(),     own.data(),
                          filled.data(), true,        fine.rounding};

    vector<int64_t> proved(asked * k), searched(asked * k), few(asked * k), by_signs(asked * k);
    vector<double> distances(asked * k);
    search({isa, 2}, index, queries, {1, 1, 1, lists, 2}, {k, 0, k, false, 0}, nullptr,
           {few.data(), distances.data(), k});
    expect(*std::min_element(few.begin(), few.end()) >= 0, isa,
           "an unranked search fills its answers");
    search({isa, 2}, index, queries, {0, 0, lists, lists, 1}, {k + 1, 6, count, true, 0}, nullptr,
           {searched.data(), distances.data(), k});
    search_by_signs(isa, shape, projected, queries, {by_signs.data(), distances.data(), k});
    prove({isa, 2}, index, queries, count, nullptr, HUGE_VAL, {proved.data(), distances.data(), k});
    const auto odd = std::make_unique<bool[]>(count);
    for (size_t row = 0; row < count; ++row) odd[row] = row % 2;
    vector<int64_t> among(asked * k);
    vector<double> unused(asked * k);
    prove({isa, 2}, index, queries, count, odd.get(), HUGE_VAL, {among.data(), unused.data(), k});
    // The same blocks, as additions to empty lists, under the mask.
    ByteLists added = index;
    const vector<int32_t> none(lists);
    added.own = added.filled = none.data();
    added.added = {0, first.data(), filled.data()};
    added.added_blocks = fine.blocks;
    added.added_rows = rows.data();
    vector<int64_t> among_added(asked * k);
    search({isa, 2}, added, queries, {0, 0, 1, lists, 1}, {k + 1, 6, count, true, 0}, odd.get(),
           {among_added.data(), unused.data(), k});
    expect(among_added == among, isa, "added rows");
    for (size_t q = 0; q < asked; ++q) {
        vector<Neighbour> all;
        for (size_t row = 0; row < count; ++row) {
            double squared = 0;
            for (size_t i = 0; i < columns; ++i) {
                squared +=
                    std::pow(double(data[(count + q) * columns + i]) - data[row * columns + i], 2);
            }
            all.push_back({std::sqrt(squared), int32_t(row)});
        }
        std::sort(all.begin(), all.end());
        for (size_t i = 0; i < k; ++i) {
            expect(proved[q * k + i] == all[i].second, isa, "prove");
            expect(searched[q * k + i] == all[i].second, isa, "search");
            expect(by_signs[q * k + i] == all[i].second, isa, "search by signs");
            expect(std::abs(distances[q * k + i] - all[i].first) < 1e-9, isa, "distance");
        }
        std::stable_partition(all.begin(), all.end(), [](auto n) { return n.second % 2; });
        for (size_t i = 0; i < k; ++i) expect(among[q * k + i] == all[i].second, isa, "a mask");
    }
}

}  // namespace

int main(int count, char** arguments) {
    const Isa& best = *supported()[0];
    expect(count < 2 || !std::strcmp(best.name, arguments[1]), best,
           "the wrong instruction set was chosen");
    for (const Isa* const* isa = supported(); *isa; ++isa) {
        for (size_t stride : {16, 48, 128, 4096}) dots_are_exact(**isa, stride);
        for (size_t stride : {32, 96, 8192}) signs_and_records_are_exact(**isa, stride);
        for (size_t size : {1, 15, 16, 17, 100, 1000}) {
            for (size_t keep : {1, 10, 99}) {
                for (float grain : {1e-6f, 0.5f, 100.0f})
                    cut_keeps_the_lowest(**isa, size, keep, grain);
            }
        }
        for (size_t rows : {7, 100, 1100}) {
            for (size_t width : {1, 130}) products_find_the_lowest(**isa, rows, width, width > 1);
        }
        products_find_the_lowest(**isa, 70, 1100, false);
        for (size_t columns : {5, 16, 131}) {
            searches_match_brute_force<uint8_t>(**isa, columns, columns > 80);
            searches_match_brute_force<float>(**isa, columns, columns > 80);
            searches_match_brute_force<double>(**isa, columns, false);
        }
        std::printf("%s ", (*isa)->name);
    }
    for (const Isa* const* isa = supported(); *isa; ++isa) check_graph(**isa);
    std::printf("agree with the plain answers in %zu checks\n", checks);
}
