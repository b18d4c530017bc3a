// Stands in for a statically linked perf.
int main(void) { return 0; }
