#pragma once

#include "kernels/table.hpp"
#include "rewrite/driver.hpp"

namespace dunnock::cpu {

/// A convolution with too few output channels to fill the vectors, as one that makes several neighbouring pixels at
/// once. Its window is a little wider, and each pixel's weights are shifted along it. No value if that does not pay.
ir::Value widen_narrow_conv(const rewrite::Site& site, const kernels::Kernels& kernels);

/// A quantized convolution whose groups are too narrow for the vectors, as one with fewer groups, whose weights are
/// zero outside their own. Floats are left alone, because an infinity would then reach other groups.
ir::Value merge_narrow_groups(const rewrite::Site& site, const kernels::Kernels& kernels);

}  // namespace dunnock::cpu
