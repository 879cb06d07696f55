// rocSHMEM's host calls that take a context, and its waits for floating-point words.
#include <rocshmem/rocshmem.hpp>

#include <cstdio>

using namespace rocshmem;

int main() {
    constexpr int COUNT = 64;
    rocshmem_init();
    int me = rocshmem_my_pe(), other = 1 - me,
        *numbers = static_cast<int *>(rocshmem_calloc(3 * COUNT, sizeof(int)));
    double *flag = static_cast<double *>(rocshmem_calloc(1, sizeof(double)));
    long *sync = static_cast<long *>(rocshmem_calloc(256, sizeof(long)));
    int *own = static_cast<int *>(standInView(numbers));
    for (int i = 0; i < COUNT; i++)
        own[COUNT + i] = 1000 * (me + 1) + i;
    rocshmem_ctx_t context;
    rocshmem_ctx_create(0, &context);
    bool is_right = !rocshmem_double_test(flag, ROCSHMEM_CMP_LT, -0.5);
    rocshmem_barrier_all();

    rocshmem_ctx_double_p(context, flag, -1.5, other);
    rocshmem_ctx_quiet(context);
    rocshmem_double_wait_until(flag, ROCSHMEM_CMP_LT, -0.5);
    is_right &= rocshmem_double_test(flag, ROCSHMEM_CMP_LT, -1.0) == 1;
    rocshmem_barrier_all();
    rocshmem_ctx_int_broadcast(context, numbers + 2 * COUNT, numbers + COUNT, COUNT, 1, 0, 0, 2, sync);
    puts(is_right && own[2 * COUNT + 5] == 2005 ? "RIGHT" : "WRONG");
    rocshmem_ctx_destroy(context);
    rocshmem_finalize();
}
