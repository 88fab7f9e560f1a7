// An instruction set's file defines KNN_LANES and KNN_STRIP, includes this, and fills in the
// primitives that lanes.hpp declares.
#pragma once

#include "cut.hpp"
#include "measure.hpp"
#include "records.hpp"
#include "scan.hpp"
#include "signs.hpp"
#include "sort.hpp"

#define KNN_ROUTINES(name)                                                                 \
    {name, load,     shift,      project, quantise, scan,   mix,    round, unpack, refine, \
     sign, tabulate, scan_signs, between, cut,      select, minima, sort,  measure}
