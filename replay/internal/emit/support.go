package emit

import "strings"

const page = 4096

// Started is what a C file prints once the libraries are initialised, if its fault is an error, a crash or a hang.
const Started = "started"

// The C definitions that a file may need. Only those that it uses are printed.
const (
	allocateHost = `/* Memory that starts so many bytes into a page. */
static char *allocate(size_t bytes, size_t offset) {
    return (char *)mmap(NULL, offset + bytes + 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0) + 4096 + offset;
}`

	pattern = `/* Made-up data: 32-bit words that count upwards, from byte ` + "`at`" + ` of their sequence. */
static void *pattern(size_t bytes, long long at) {
    unsigned char *data = (unsigned char *)malloc(bytes);
    for (size_t i = 0; i < bytes; i++, at++) data[i] = (unsigned)(at / 4) >> at % 4 * 8;
    return data;
}`

	repeat = `static void *repeat(size_t bytes, const void *values, size_t period) {
    char *data = (char *)malloc(bytes);
    for (size_t i = 0; i < bytes; i++) data[i] = ((const char *)values)[i % period];
    return data;
}`

	storeOnHost = `static void store(char *to, size_t bytes, void *data) { memcpy(to, data, bytes); free(data); }`

	storeOnGPU = `static void store(char *to, size_t bytes, void *data) {
    gpuMemcpy(to, data, bytes, gpuMemcpyDefault);
    gpuStreamSynchronize(0);
    free(data);
}`

	storeOnStream = `static gpuStream_t store_stream;
static void store(char *to, size_t bytes, void *data) {
    gpuMemcpyAsync(to, data, bytes, gpuMemcpyDefault, store_stream);
    gpuStreamSynchronize(store_stream);
    free(data);
}`

	storePattern = `static void store_pattern(char *to, size_t bytes, long long at) { store(to, bytes, pattern(bytes, at)); }`

	storeValues = `/* Stores count values. A shorter list is repeated. */
#define STORE(T, to, count, ...) do { T list[] = {__VA_ARGS__}; \
    store(to, (count) * sizeof(T), repeat((count) * sizeof(T), list, sizeof list)); } while (0)`

	loadOnHost = `static void *load(const char *from, size_t bytes) { return memcpy(malloc(bytes), from, bytes); }`

	loadOnGPU = `static void *load(const char *from, size_t bytes) {
    void *data = malloc(bytes);
    gpuMemcpy(data, from, bytes, gpuMemcpyDefault);
    return data;
}`

	compare = `#define COMPARE(call, T, format, at, count, wanted) do { \
    size_t n = count, first = 0; \
    T *got = (T *)load(at, n * sizeof(T)), *want = (T *)(wanted); \
    while (first < n && SAME(want[first], got[first])) first++; \
    if (first < n && faults++ < 5) { \
        printf("WRONG on rank %d: the result of %s (line %d), from value %zu of %zu\n  want", rank, call, __LINE__, first, n); \
        for (size_t v = first; v < n && v < first + 8; v++) printf(" " format, want[v]); \
        printf("\n  got "); \
        for (size_t v = first; v < n && v < first + 8; v++) printf(" " format, got[v]); \
        printf("\n"), fflush(stdout); \
    } \
    free(got), free(want); } while (0)`

	sameExactly = `want[first] == got[first]`
	sameRounded = `(want[first] == got[first] || ((T)0.5 != 0 && __builtin_fabs(1 - (double)got[first] / want[first]) < 1e-5))`

	expectValues = `#define EXPECT(call, T, format, at, count, ...) do { T list[] = {__VA_ARGS__}; \
    COMPARE(call, T, format, at, count, repeat((count) * sizeof(T), list, sizeof list)); } while (0)`

	expectPattern = `#define EXPECT_PATTERN(call, T, format, at, count, from) COMPARE(call, T, format, at, count, pattern((count) * sizeof(T), from))`

	requireSuccess = `static void require_success(int code) {
    if (code != 0) faults++, printf("WRONG on rank %d: want success, got error %d\n", rank, code), fflush(stdout);
}`

	catchDeath = `static void died(int signal) {
    printf("WRONG on rank %d: want the calls to return, got %s\n", rank, signal == SIGALRM ? "a hang" : "a crash");
    fflush(stdout);
    _exit(1);
}
static void catch_death(void) {
    int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGALRM};
    for (int i = 0; i < 6; i++) signal(signals[i], died);
    alarm(15);
}`
)

func allocateGPU(function string) string {
	return `static char *gpu_` + function + `(size_t bytes, size_t offset) {
    void *memory;
    if (gpu` + function + `(&memory, offset + bytes` + map[string]string{"MallocManaged": ", gpuMemAttachGlobal"}[function] + `) != gpuSuccess) fprintf(stderr, "this needs a GPU\n"), exit(2);
    return (char *)memory + offset;
}`
}

func (p *printer) storeSupport() string {
	switch {
	case p.Runtime == "":
		return storeOnHost
	case p.Streams:
		return p.inRuntime(storeOnStream)
	}
	return p.inRuntime(storeOnGPU)
}

func (p *printer) loadSupport() string {
	if p.Runtime == "" {
		return loadOnHost
	}
	return p.inRuntime(loadOnGPU)
}

// inRuntime replaces generic names such as gpuFree with those of the program's GPU runtime.
func (p *printer) inRuntime(text string) string {
	if p.Runtime == "hip" {
		text = strings.NewReplacer("gpuMallocHost(&memory, offset + bytes)", "gpuHostMalloc(&memory, offset + bytes, 0)", "gpuFreeHost", "gpuHostFree").Replace(text)
	}
	return runtimeName.ReplaceAllString(text, p.Runtime+"$1")
}
