// The static libraries of elfutils 0.192, which Debian 13 has, call these and leave them out. Each is the C
// library's function for a tree, on a struct that starts with the root. No two threads of ours use one tree
// at a time.
#define _GNU_SOURCE
#include <search.h>
#include <stddef.h>

#define FORWARD(call) \
  void* eu_##call(const void* key, void** root, __compar_fn_t compare) { return call(key, root, compare); }
FORWARD(tsearch)
FORWARD(tfind)
FORWARD(tdelete)

void eu_search_tree_init(void** root) { *root = NULL; }

void eu_tdestroy(void** root, __free_fn_t free_key) {
  tdestroy(*root, free_key);
  eu_search_tree_init(root);
}

void eu_search_tree_fini(void** root, __free_fn_t free_key) { eu_tdestroy(root, free_key); }
