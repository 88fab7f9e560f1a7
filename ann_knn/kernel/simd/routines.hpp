// An instruction set's file defines KNN_LANES and KNN_STRIP, includes this, and fills in the
// primitives that lanes.hpp declares.
#pragma once

#include "cut.hpp"
#include "measure.hpp"
#include "scan.hpp"
#include "sort.hpp"

#define KNN_ROUTINES(name) {name, load, shift, project, quantise, scan, cut, sort, measure}
