// Python, inside a program of another name.
int Py_BytesMain(int count, char** words);  // NOLINT(*identifier-naming): it is CPython's.

int main(int count, char** words) { return Py_BytesMain(count, words); }
