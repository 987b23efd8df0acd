#include "door.h"

bool conv_plan(const struct layer *layer, struct buffers *buffers) { return layer && buffers; }

#define ALIAS __attribute__((alias("conv_plan")))
step conv_forward ALIAS, conv_pack ALIAS, conv_packed_forward ALIAS, pool_plan ALIAS,
    pool_forward ALIAS;
