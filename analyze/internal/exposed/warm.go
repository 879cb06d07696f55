package exposed

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

const warmedTogether = 16

// warmSpots is model.WarmOps for what the walks of the next few spots will read.
//
//go:noinline
func warmSpots(spots []spot, leads []int32) (sum int64) { //nolint:unparam // the sum keeps the loads
	const most = 4 * warmedTogether
	firsts, ops := make([]*Access, 0, warmedTogether), make([]*model.Op, 0, most)
	for _, lead := range leads[:min(len(leads), warmedTogether)] {
		if lead < 0 || !spots[lead].due {
			continue
		}
		accesses := spots[lead].accesses
		firsts = append(firsts, accesses[0])
		for _, a := range accesses[:min(len(accesses), most-len(ops))] {
			ops = append(ops, a.Op)
			sum += a.Completer.Seq + a.Lane.Fences + a.layout.Count + int64(a.until) + int64(len(a.repeats))
		}
	}
	sum += model.WarmOps(ops)
	sources := make([]*model.Buffer, 0, most)
	for _, op := range ops {
		if op.Send != nil {
			sources = append(sources, op.Send)
		}
	}
	return sum + model.WarmBuffers(sources) + warmTargets(firsts)
}

func warmTargets(accesses []*Access) (sum int64) {
	const versionsWarmed, cacheLine = 8, 64
	var versions [warmedTogether][]content
	for i, a := range accesses {
		if b := a.region.blocks[(a.layout.Address-a.region.start)/schema.BlockSize]; b != nil {
			versions[i] = b.versions[:min(len(b.versions), versionsWarmed)]
		}
	}
	for _, versions := range &versions {
		for i := range versions {
			sum += int64(versions[i].at)
		}
	}
	for i, a := range accesses {
		for j := range versions[i] {
			if version := &versions[i][j]; version.base != nil {
				sum += int64(version.base[(a.layout.Address-a.region.start)&(schema.BlockSize-1)])
			}
		}
		for at := 0; len(versions[i]) > 0 && at < len(versions[i][0].patches); at += cacheLine {
			sum += int64(versions[i][0].patches[at])
		}
	}
	return sum
}
