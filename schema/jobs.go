package schema

import (
	"fmt"
	"slices"
	"strings"
)

// Jobs groups processes, which must be sorted by rank and start, into the launches that they were part of. No single
// environment variable identifies a launch under every launcher. So Jobs first groups by launchOf, and splits any group
// in which a rank repeats by ever less certain clues:
//
//  1. the batch system's variables,
//  2. the parent process,
//  3. the order in which the runs started.
//
// If ranks still repeat, each process becomes a job of its own.
func Jobs(processes []*Process) [][]*Process {
	jobs := partition(processes, launchOf)
	jobs = refine(jobs, func(job []*Process) [][]*Process {
		return partition(job, func(p *Process) string { return p.Job })
	})
	jobs = refine(jobs, byParent)
	jobs = refine(jobs, byRunNumber)
	return refine(jobs, func(job []*Process) [][]*Process { return slices.Collect(slices.Chunk(job, 1)) })
}

// KeptSlice, followed by a number, is one of the variables in Process.Job if a follower copied the process into the
// slice with that number.
const KeptSlice = "slice="

// IsKeptSlice reports whether the process is a copy in a slice that a follower kept.
func (p *Process) IsKeptSlice() bool { return strings.Contains(" "+p.Job, " "+KeptSlice) }

// launchOf returns a key that all ranks of one launch are sure to share. It omits the batch system's variables: Open
// MPI starts only its remote ranks in a Slurm step, and each part of a heterogeneous job has its own job id.
func launchOf(p *Process) string {
	variables := slices.DeleteFunc(strings.Fields(p.Job), func(variable string) bool {
		return strings.HasPrefix(variable, "SLURM_") || strings.HasPrefix(variable, "PBS_")
	})
	return fmt.Sprint(p.Size, p.Omissions.Ranks, variables)
}

func partition(processes []*Process, key func(*Process) string) (parts [][]*Process) {
	indexes := map[string]int{}
	for _, process := range processes {
		index, seen := indexes[key(process)]
		if !seen {
			index, indexes[key(process)], parts = len(parts), len(parts), append(parts, nil)
		}
		parts[index] = append(parts[index], process)
	}
	return parts
}

// refine splits each group in which a rank repeats.
func refine(jobs [][]*Process, split func([]*Process) [][]*Process) (refined [][]*Process) {
	for _, job := range jobs {
		if isOneJob(job) {
			refined = append(refined, job)
		} else {
			refined = append(refined, split(job)...)
		}
	}
	return refined
}

func isOneJob(processes []*Process) bool {
	for i := 1; i < len(processes); i++ {
		if processes[i].Rank == processes[i-1].Rank {
			return false
		}
	}
	return true
}

// byParent splits a group by host and parent process, but only if each parent started whole jobs.
func byParent(job []*Process) [][]*Process {
	parts := partition(job, func(p *Process) string { return fmt.Sprint(p.Host, " ", p.ParentID) })
	if slices.ContainsFunc(parts, func(part []*Process) bool { return int64(len(part))%max(part[0].Size, 1) != 0 }) {
		return [][]*Process{job}
	}
	return parts
}

// byRunNumber puts every rank's first run in one job, its second in the next, and so on. It splits only if every rank
// ran equally often, one run after another.
func byRunNumber(job []*Process) [][]*Process {
	runs, last := map[int64]int{}, map[int64]*Process{}
	areSequential := true
	parts := partition(job, func(p *Process) string {
		if previous := last[p.Rank]; previous != p {
			areSequential = areSequential && (previous == nil || previous.End+previous.ClockOffset <= p.Start+p.ClockOffset)
			runs[p.Rank]++
			last[p.Rank] = p
		}
		return fmt.Sprint(runs[p.Rank])
	})
	if !areSequential || len(parts[0]) != len(parts[len(parts)-1]) {
		return [][]*Process{job}
	}
	return parts
}
