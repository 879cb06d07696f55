package shadow

import (
	"fmt"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Memory is all the regions that one target exposes.
type Memory struct {
	Target *op.Process
	// Regions are in the order in which they were attached.
	Regions  []*Region
	byHandle map[int64]*Region
}

// Attach adds a region.
func (m *Memory) Attach(attach *op.Attach) *Region {
	region := &Region{Span: attach.Memory, Window: attach.Window, Target: m.Target, AttachedAt: attach.Position, DetachedAt: op.Never, blocks: map[int64]*Block{}}
	if m.byHandle == nil {
		m.byHandle = map[int64]*Region{}
	}
	m.Regions, m.byHandle[attach.Handle] = append(m.Regions, region), region
	return region
}

// Region returns the region with a handle, or nil if there is none.
func (m *Memory) Region(handle int64) *Region { return m.byHandle[handle] }

// Detach ends a region's life. Its last snapshot may be still to come.
func (m *Memory) Detach(detach *op.Detach) {
	if region := m.byHandle[detach.Handle]; region != nil {
		region.DetachedAt = detach.Position + 1
	}
}

// Observe adds a snapshot.
func (m *Memory) Observe(seen *op.WindowSnapshot) {
	var region *Region
	for i := range seen.Snapshots {
		row := &seen.Snapshots[i]
		if i == 0 || row.Owner != seen.Snapshots[i-1].Owner {
			region = m.byHandle[row.Owner]
		}
		if region == nil || !region.observe(row, seen) {
			m.Target.Job.Fail(fmt.Errorf("rank %d has a malformed snapshot of its memory", m.Target.Rank))
		}
	}
}

// Snapshots returns how many snapshots all regions hold.
func (m *Memory) Snapshots() (count int) {
	for _, region := range m.Regions {
		count += len(region.Snapshots)
	}
	return count
}

// Forget drops the history before a position, except what is needed to read the memory as it was there.
func (m *Memory) Forget(before op.Position) {
	isGone := func(region *Region) bool { return region.DetachedAt < before }
	if slices.ContainsFunc(m.Regions, isGone) {
		m.Regions = slices.DeleteFunc(m.Regions, isGone)
		maps.DeleteFunc(m.byHandle, func(_ int64, region *Region) bool { return isGone(region) })
	}
	for _, region := range m.Regions {
		if count := region.IndexFrom(before) - 2; count > 0 {
			region.drop(0, count)
		}
	}
}

// DropOlderSnapshots drops the older half of the snapshots of any region that has more than a limit, except for the first few. It
// returns the position up to which snapshots may now be missing, or 0.
func (m *Memory) DropOlderSnapshots(limit int) (until op.Position) {
	const keptFirst = 16
	for _, region := range m.Regions {
		if count := len(region.Snapshots); count > max(limit, 4*keptFirst) {
			until = max(until, region.Snapshots[count/2].At)
			region.drop(keptFirst, count/2)
		}
	}
	return until
}

// HeldOther reports whether one of the latest few snapshots after a position shows some bytes to differ from a value.
func (m *Memory) HeldOther(bytes op.Span, value []byte, after op.Position) bool {
	const searched = 8
	index := slices.IndexFunc(m.Regions, func(region *Region) bool { return region.Contains(bytes) && region.DetachedAt > after })
	if index < 0 {
		return false
	}
	region, held := m.Regions[index], make([]byte, bytes.Size())
	return slices.ContainsFunc(region.Snapshots[max(region.IndexAfter(after), len(region.Snapshots)-searched):], func(s Snapshot) bool {
		return s.Covers(bytes) && region.Read(held, bytes.Start, s.At) && !slices.Equal(held, value)
	})
}

// Before returns what the target last saw of some bytes at or before a position, or nil.
func (m *Memory) Before(bytes op.Span, position op.Position) []byte {
	for _, region := range slices.Backward(m.Regions) {
		if !region.Contains(bytes) {
			continue
		}
		value, index := make([]byte, bytes.Size()), region.IndexAfter(position)-1
		if index >= 0 && region.Snapshots[index].Covers(bytes) && region.Read(value, bytes.Start, region.Snapshots[index].At) {
			return value
		}
		break
	}
	return nil
}
