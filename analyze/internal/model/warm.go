package model

// Warm brings operations into the cache. The loads of one of these loops overlap, whereas a rule
// waits for each in turn. The result only keeps the compiler from dropping them.
//
//go:noinline
func Warm(ops []*Op) (sum int64) {
	for _, op := range ops {
		sum += op.Seq + op.Ended.Seq + op.Status.Bytes + op.Peer + op.Window + op.standsFor
	}
	for _, op := range ops {
		for _, b := range [...]*Buffer{op.Send, op.Recv} {
			if b != nil {
				sum += b.First.Address + b.Allocation + b.size + int64(b.short[0])
			}
		}
	}
	for _, op := range ops {
		for _, b := range [...]*Buffer{op.Send, op.Recv} {
			if b != nil && len(b.Versions) > 0 {
				last := &b.Versions[len(b.Versions)-1]
				sum += int64(b.Versions[0].Marks) + int64(last.Marks) + last.Snapshots[0].Data + int64(last.Snapshots[0].Part)
			}
		}
	}
	return sum
}
