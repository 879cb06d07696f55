package collectives

import (
	"fmt"
	"time"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Two processes' readings of one host's clock are surely in order if they are this far apart.
const clockResolution = 100 * time.Microsecond

func enteredAt(part *Part) int64 { return part.Time + part.Process.ClockOffset }

func (p *Part) isBarrier() bool {
	return p.Operation.Kind == schema.KindCollective && p.Operation.Variant == schema.VariantBarrier
}

// noteEntry keeps track of the member that entered a barrier last.
func (m *Meeting) noteEntry(part *Part) {
	if part.isBarrier() && (m.lastToEnter == nil || enteredAt(part) > enteredAt(m.lastToEnter)) {
		m.lastToEnter = part
	}
}

// LeftEarly reports whether the part is a barrier that returned before a member on the same host had entered it.
// It cannot tell for an intercommunicator, whose members need not wait for their own group, or on a GPU stream.
func (p *Part) LeftEarly() bool {
	m, last := p.Meeting, p.Meeting.lastToEnter
	if !p.isBarrier() || m.group.OutOfStep || len(m.parts[1]) > 0 || p.Operation.Takes(schema.RoleStream) || !p.Succeeded() {
		return false
	}
	timesCompare := p.Process.Clock != "" && p.Process.Clock == last.Process.Clock
	return timesCompare && time.Duration(last.Time-p.Ended.Time) > clockResolution
}

func (m *Meeting) checkBarrier() {
	m.each(func(part *Part) {
		if !part.LeftEarly() {
			return
		}
		last := m.lastToEnter
		part.Report(&model.Finding{
			Rule: model.EarlyCompletion, Cause: model.Library, Kind: "barrier",
			Message:     fmt.Sprintf("returned before rank %d had entered it", last.Process.Rank),
			Explanation: fmt.Sprintf("the two ranks share a clock, by which it returned %s too soon", time.Duration(last.Time-part.Ended.Time).Round(time.Microsecond)),
			Lines:       []model.Line{part.Ended.Line("%s returned", part.Ended.Operation.Name), last.Line("%s was entered", last.Operation.Name)},
		})
	})
}
