package sequence

import "github.com/verbatim-hpc/verbatim/internal/op"

// A job on many hosts is cut into partitions with a sequencer each, so that no sequencer's work grows with the job. The
// cut depends only on the trace, and not on how many workers or processes check it.

// Partitions says how a job is cut into partitions.
type Partitions struct {
	// Of has the partition of each of the job's processes, and Shards the shard that runs each partition's sequencer.
	Of, Shards []int
}

// RanksPerPartition is the least number of ranks that is worth a sequencer, since every wait for another partition
// takes a superstep.
const RanksPerPartition = 64

// Cut makes partitions of whole hosts, adding hosts to each until it has leastRanks ranks. shardOf has the shard that
// reads each process.
//
// A job with files has one partition, since its one checker of files needs the vector clocks of all ranks. So has a job
// with keys, which must be looked up in order of time, and one with reply endpoints, which may lead to any rank.
func Cut(job Job, shardOf []int, leastRanks int) Partitions {
	ranksOn, ofHost := make([]int, len(job.Hosts)), make([]int, len(job.Hosts))
	for _, p := range job.Processes {
		ranksOn[p.HostIndex], ofHost[p.HostIndex] = ranksOn[p.HostIndex]+1, -1
	}
	cut := Partitions{Shards: []int{shardOf[0]}}
	ranks := 0
	needsAllRanks := job.HasFiles || job.HasKeys || job.HasReplyEndpoints
	mayCut := !job.OneClock && !needsAllRanks
	for i, p := range job.Processes {
		if ofHost[p.HostIndex] < 0 {
			if mayCut && ranks >= leastRanks {
				cut.Shards, ranks = append(cut.Shards, shardOf[i]), 0
			}
			ofHost[p.HostIndex], ranks = len(cut.Shards)-1, ranks+ranksOn[p.HostIndex]
		}
		cut.Of = append(cut.Of, ofHost[p.HostIndex])
	}
	return cut
}

// spread is how the members of a group are distributed over the partitions.
type spread struct {
	partitions []int // those that have a member
	// ranks has the members that this shard sequences, by their partition.
	ranks map[int][]*rank
}

func (h *Shard) spreadOf(group *op.Group) *spread {
	if known := h.spreads[group]; known != nil {
		return known
	}
	s, hasMember := &spread{ranks: map[int][]*rank{}}, make([]bool, len(h.partitions.Shards))
	for _, number := range group.Ranks {
		p := h.job.Process(number)
		if p == nil {
			continue
		}
		partition := h.partitions.Of[p.Index]
		if !hasMember[partition] {
			hasMember[partition], s.partitions = true, append(s.partitions, partition)
		}
		if r := h.ranks[p.Index]; r != nil {
			s.ranks[partition] = append(s.ranks[partition], r)
		}
	}
	h.spreads[group] = s
	return s
}

// own returns a process's rank if it is in this partition, and otherwise nil. The process may be nil.
func (s *Sequencer) own(p *op.Process) *rank {
	if p == nil || s.shard.partitions.Of[p.Index] != s.partition {
		return nil
	}
	return s.shard.ranks[p.Index]
}

// ownMembers returns the ranks of a group that are in this partition.
func (s *Sequencer) ownMembers(group *op.Group) []*rank {
	return s.shard.spreadOf(group).ranks[s.partition]
}

// ownCount counts the members of a group that this sequencer waits for. With a single partition, that includes members
// that were not recorded.
func (s *Sequencer) ownCount(group *op.Group) int {
	if s.isAlone() || len(group.Ranks) == 0 {
		return len(group.Ranks)
	}
	return len(s.ownMembers(group))
}

// isAlone reports whether the job has a single partition, and so needs no supersteps.
func (s *Sequencer) isAlone() bool { return len(s.shard.partitions.Shards) == 1 }
