// An array with its extents and strides, as a kernel's parameter or as a field of one.
#pragma once

#include <cuda/std/mdspan>
#include <cuda/std/span>

namespace pycuda_coop {

// Index must hold the number of elements, and the offset of the last.
template <class T, size_t Rank, class Index = int>
using View = cuda::std::mdspan<T, cuda::std::dextents<Index, Rank>, cuda::std::layout_stride>;

}  // namespace pycuda_coop
