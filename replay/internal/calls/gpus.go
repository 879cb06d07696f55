package calls

import "github.com/verbatim-hpc/verbatim/replay/internal/plan"

var runtimeNumbers = map[GPU]int64{CUDA: 1, HIP: 2}

const useGPU = `static void use_gpu(int in_job, int highest_in_job, int otherwise) {
    int gpus = 0;
    if (gpuGetDeviceCount(&gpus) != gpuSuccess || gpuSetDevice((highest_in_job < gpus ? in_job : otherwise) % gpus) != gpuSuccess)
        fprintf(stderr, "this needs a GPU\n"), exit(2);
}`

// gpuNumbers has the GPU of each rank of a plan. A node that has too few GPUs for the job's ordinals uses consecutive
// ones, so that ranks which had different GPUs still do as far as possible.
type gpuNumbers struct {
	inJob, consecutive []int64
	highest            int64
}

func (p *Planner) numberGPUs() *gpuNumbers {
	type device struct{ host, bus string }
	numbers, places, owners, ranksOn := &gpuNumbers{}, map[device]int64{}, map[int64]device{}, map[string]int64{}
	mayShareNode, clash := p.IsSubset || p.Forks(), false
	for index, rank := range p.Ranks {
		// A rank that had no GPU in the job gets one by its position on its node.
		process := p.Job.Processes[rank]
		ordinal := ranksOn[process.Host]
		ranksOn[process.Host]++
		if mayShareNode {
			ordinal = int64(index)
		}
		place := ordinal
		if len(process.GPUs) > 0 {
			own := device{process.Host, process.GPUs[0].Bus}
			if _, isKnown := places[own]; !isKnown {
				places[own] = int64(len(places))
			}
			ordinal, place = min(max(process.GPUs[0].Ordinal, 0), 1<<16), places[own]
			owner, isTaken := owners[ordinal]
			clash = clash || isTaken && owner != own
			owners[ordinal], numbers.highest = own, max(numbers.highest, ordinal)
		}
		numbers.inJob, numbers.consecutive = append(numbers.inJob, ordinal), append(numbers.consecutive, place)
	}
	// Different GPUs have the same ordinal if they are on different hosts, or if each rank was shown only its own. NCCL
	// refuses ranks that would then share one.
	if clash && mayShareNode {
		numbers.inJob = numbers.consecutive
	}
	return numbers
}

func (r *rank) selectGPU() {
	if r.GPU == NoGPU {
		return
	}
	if r.gpus == nil {
		r.gpus = r.numberGPUs()
	}
	r.helper("load_gpu", plan.Number(runtimeNumbers[r.GPU]))
	r.helper("use_gpu", plan.Number(r.gpus.inJob[r.index]), plan.Number(r.gpus.highest), plan.Number(r.gpus.consecutive[r.index])).Support = useGPU
}
