package schema

import (
	"cmp"
	"slices"
)

// JobUnlaunched is the Job of the processes that no library gave a rank, such as those that use only UCP.
const JobUnlaunched = "unlaunched"

// numberUnranked makes one job of the processes that have no rank, numbered in order of start. It leaves out a process
// that died while MPI or SHMEM was initializing.
func numberUnranked(processes []*Process) {
	joinNCCLMembers(processes)
	unranked := slices.DeleteFunc(slices.Clone(processes), func(p *Process) bool {
		return p.Rank >= 0 || p.Uses(LayerMPI) || p.Uses(LayerSHMEM) || len(p.Calls) == 0
	})
	slices.SortStableFunc(unranked, func(a, b *Process) int { return cmp.Compare(a.Start+a.ClockOffset, b.Start+b.ClockOffset) })
	for rank, process := range unranked {
		process.Rank, process.Size, process.Job = int64(rank), int64(len(unranked)), JobUnlaunched
	}
}

// Uses reports whether the process made a recorded call to the layer.
func (p *Process) Uses(layer Layer) bool {
	for name := range p.Calls {
		if operation := Lookup(name); operation != nil && operation.Layer == layer {
			return true
		}
	}
	return false
}
