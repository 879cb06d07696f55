package model

// WarmOps brings operations into the cache. The loads of such a loop overlap, whereas a rule
// waits for each in turn. The result only keeps the compiler from dropping them.
//
//go:noinline
func WarmOps(ops []*Op) (sum int64) {
	for _, op := range ops {
		sum += op.Seq + op.Ended.Seq + op.Status.Bytes + op.Peer + op.Window + op.standsFor
	}
	return sum
}

// WarmBuffers is WarmOps for buffers and their first two versions.
//
//go:noinline
func WarmBuffers(buffers []*Buffer) (sum int64) {
	for _, b := range buffers {
		sum += b.First.Address + b.Allocation + b.size + int64(b.short[0])
	}
	for _, b := range buffers {
		for i := range min(len(b.Versions), 2) {
			sum += int64(b.Versions[i].Marks)
		}
	}
	for _, b := range buffers {
		for i := range min(len(b.Versions), 2) {
			sum += b.Versions[i].Snapshots[0].Data + b.Versions[i].Snapshots[0].Owner
		}
	}
	return sum
}
