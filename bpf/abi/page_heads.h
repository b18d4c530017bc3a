// SPDX-License-Identifier: MIT OR GPL-2.0
// From a page to the first of its folio.
#pragma once

#include "base/inline.h"

// `info` is the page's compound_head, or in 7.3 its compound_info. In a tail page it is 1 + the head's
// address, but with 7.3's HUGETLB_PAGE_OPTIMIZE_VMEMMAP a mask for the page's own. No page lies as high as a
// mask does.
LF_INLINE __u64 lf_head_page(__u64 page, __u64 info) {
  if ((info & 1) == 0) return page;
  return info >> 32 == 0xffffffff ? page & info : info - 1;
}
