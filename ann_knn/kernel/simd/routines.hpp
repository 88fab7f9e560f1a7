// An instruction set's file defines KNN_LANES and KNN_STRIP, includes this, and fills in the
// primitives that lanes.hpp declares.
#pragma once

#include "cut.hpp"
#include "gram.hpp"
#include "measure.hpp"
#include "nibbles.hpp"
#include "records.hpp"
#include "scan.hpp"
#include "signs.hpp"
#include "sort.hpp"

#define KNN_ROUTINES(name)                                                                 \
    {name,   load,   shift,           project,       quantise, scan,       mix,     round, \
     unpack, refine, measure_nibbles, sign,          tabulate, scan_signs, between, cut,   \
     select, minima, find_lowest,     insert_sorted, sort,     measure,    offsets, gram,  \
     solve}
