package calls

import (
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

const (
	leaveGPU = `/* The ranks take turns on one GPU. A copy comes late when it is not its own rank's turn. */
static void leave_gpu(void) { usleep(6000); }`
	takeGPU = `static void take_gpu(void) {
    static void *word;
    static gpuStream_t own;
    if (!word) gpuMalloc(&word, 8), gpuStreamCreateWithFlags(&own, gpuStreamNonBlocking);
    usleep(3000), gpuMemsetAsync(word, 0, 8, own), gpuStreamSynchronize(own);
}`
)

// contend imitates the GPU work that the job did between its calls. An origin that has just stored its source has the
// GPU to itself, so an asynchronous copy finishes at once even if the library fails to wait for it. To expose that, the
// origin pauses before its first access, while the ranks that make no access use the GPU.
func (r *rank) contend(op *script.Op) {
	switch {
	case !r.Contend || op.Operation == nil:
	case op.Target != nil:
		if !r.accessed {
			r.helper("leave_gpu").Support = leaveGPU
		}
		r.accessed = true
	case op.Operation.Variant == schema.VariantBarrier || op.Operation.Variant == schema.VariantFence:
		if !r.accessed {
			r.helper("take_gpu").Support = takeGPU
		}
		r.accessed = false
	}
}
