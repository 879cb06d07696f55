package reference

import (
	"github.com/verbatim-hpc/verbatim/schema"
)

// warmUpMemory is the offset that keeps a warm-up's buffers apart from the program's, since a finding may mention a
// buffer's earlier uses.
const warmUpMemory = 1 << 32

// WarmUp runs at least the given number of healthy operations of the job's kind, in a loop. One-sided operations use
// the first three words of the window, which must not be in an epoch, and leave them as they were. Later calls have the
// same sites and buffers as they would without the warm-up.
func (j *Job) WarmUp(w *Window, operations int) {
	j.finishCalls()
	noise, timing, address := j.noise, j.Timing, make([]int64, j.Ranks)
	for i, r := range j.ranks {
		address[i] = r.address
		r.address += warmUpMemory
	}
	j.warmUpSites, j.Timing.Random, j.history.paused = map[string]int64{}, nil, true
	rounds := (operations + 2*j.Ranks - 1) / (2 * j.Ranks)
	var original []string
	for i := range j.ranks {
		if w != nil {
			original = append(original, string(w.At(i, 0, 2*word).read()))
		}
	}
	for round := range rounds {
		data, addend := func(int) string { return string(j.fill(2 * word)) }, int64(1)
		if round == rounds-1 && w != nil {
			data, addend = func(target int) string { return original[target] }, int64(1-rounds)
		}
		j.healthyRound(w, data, addend)
		for i, r := range j.ranks {
			r.address = address[i] + warmUpMemory
		}
	}
	if j.Kind == PassiveTarget && rounds > 0 {
		j.Barrier()
	}
	for i, r := range j.ranks {
		r.address = address[i]
	}
	j.finishCalls()
	j.warmUpSites, j.Timing, j.history.paused, j.noise = nil, timing, false, noise
}

// Loop runs its body so many times, with the same call sites in each round.
func (j *Job) Loop(rounds int, body func(round int)) {
	first := j.sites
	for round := range rounds {
		j.sites = first
		body(round)
	}
}

// healthyRound makes two operations for each rank.
func (j *Job) healthyRound(w *Window, data func(target int) string, addend int64) {
	switch j.Kind {
	case Messages:
		for _, r := range j.ranks {
			next := j.ranks[(r.number+1)%j.Ranks]
			r.Send(next.number, 0, r.Buffer(data(0)))
			next.Recv(r.number, 0, next.Room(2*word))
		}
		return
	case Collectives:
		operands := make([]string, j.Ranks)
		for i := range operands {
			operands[i] = data(i)
		}
		j.Reduction("MPI_Allreduce", schema.OperatorSum, Int64, 0, operands...)
		j.Collective("MPI_Bcast", 0, operands...)
		return
	case ActiveTarget:
		j.Fence(w)
	}
	for _, r := range j.ranks {
		next := (r.number + 1) % j.Ranks
		if j.Kind == PassiveTarget {
			r.Lock(w, Any)
		}
		r.Put(w, next, 0, data(next))
		r.Fetch(w, next, 2*word, schema.OperatorSum, addend)
		switch j.Kind {
		case PassiveTarget:
			r.Unlock(w, Any)
		case UCP:
			r.Flush(w, next)
		}
	}
	switch j.Kind {
	case ActiveTarget:
		j.Fence(w)
	case SHMEM, UCP:
		j.Barrier()
	}
}
